"""Run the job's steps as each user, and write a line of results for each to the outcome folder."""

import json
import pwd
import time
import traceback
from pathlib import Path

from .context import Context, StepFailed
from .steps import STEPS, USERS

JOB = Path("/run/rig/job.json")
OUTCOME = Path("/run/rig/outcome")


def run_step(name: str, user: str, keyword: str) -> dict[str, object]:
    step = STEPS[name]
    start = time.monotonic()
    with open(OUTCOME / f"{name}.{user}.log", "w") as log:
        context = Context(pwd.getpwnam(USERS[user]), keyword, step.seconds, log)
        try:
            passed, detail = True, step.run(context)
        except StepFailed as failure:
            passed, detail = False, str(failure)
        except Exception as error:
            traceback.print_exc(file=log)
            passed, detail = False, f"the step itself broke: {error!r}"
    seconds = time.monotonic() - start
    return {"step": name, "user": user, "passed": passed, "detail": detail, "seconds": seconds}


def main() -> None:
    if "pinfold.guest" not in Path("/proc/cmdline").read_text().split():
        raise SystemExit("the steps change the kernel's settings: use ./dev test-kernels")
    job = json.loads(JOB.read_text())
    for name in job["steps"]:
        for user in USERS:
            result = run_step(name, user, job["keyword"])
            with open(OUTCOME / "results.jsonl", "a") as results:
                results.write(json.dumps(result) + "\n")


if __name__ == "__main__":
    main()
