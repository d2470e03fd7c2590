"""The supervisor's peak resident memory, read while its command runs."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support import PINFOLD, verdict
from support.timing import ENVIRONMENT

RUNS = 20
TARGET_BYTES = 4_000_000


def peak_resident_bytes(workspace: str) -> int:
    argv = [PINFOLD, "run", "--workspace", workspace, "--", "/bin/sh", "-c", "echo ready; cat"]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT
    ) as supervisor:
        assert supervisor.stdout is not None
        if supervisor.stdout.readline() != b"ready\n":
            raise SystemExit("the command did not start")
        status = Path(f"/proc/{supervisor.pid}/status").read_text()
        supervisor.communicate()
    peak = re.search(r"^VmHWM:\s*(\d+) kB$", status, re.MULTILINE)
    if supervisor.returncode != 0 or peak is None:
        raise SystemExit(f"no measurement: exit status {supervisor.returncode}")
    return int(peak[1]) * 1024


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        peak = max(peak_resident_bytes(workspace) for _ in range(RUNS))
    print(f"supervisor's VmHWM, highest of {RUNS} runs: {peak / 1e6:.2f} MB")
    return verdict(f"under {TARGET_BYTES / 1e6:.0f} MB", peak < TARGET_BYTES)


if __name__ == "__main__":
    sys.exit(main())
