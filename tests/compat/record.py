"""Record a release's interface in releases/VERSION, for later builds to be tested against."""

import argparse
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import observe
import scenarios
import trees
from observe import Json


def to_text(value: Json, indent: str = "") -> str:
    """JSON with each small object or list on one line."""
    line = json.dumps(value)
    if len(indent + line) <= 160 or not isinstance(value, (dict, list)):
        return line
    inner = indent + " "
    members = ([f"{json.dumps(key)}: {to_text(each, inner)}" for key, each in value.items()]
               if isinstance(value, dict) else [to_text(each, inner) for each in value])
    return f"{line[0]}\n" + ",\n".join(inner + each for each in members) + f"\n{indent}{line[-1]}"


def save(path: Path, value: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(to_text(value) + "\n")


def make_host() -> trees.Tree:
    with tempfile.TemporaryDirectory() as top:
        subprocess.run(["sh", "-ec", scenarios.HOST_SCRIPT], cwd=top, umask=0o022, check=True)
        os.mknod(Path(top, scenarios.HOST_SOCKET), stat.S_IFSOCK | 0o600)
        return trees.describe(Path(top))


def make_stage(pinfold: Path, release: Path, host: trees.Tree) -> trees.Tree:
    with observe.new_root(host, release) as root:
        for step in scenarios.STAGE_STEPS:
            if observe.run_step(pinfold, root, step)["exit_code"] != 0:
                sys.exit(f"this failed: pinfold {' '.join(step['args'])}")
        return trees.describe_stage(root)


def record(pinfold: Path, release: Path) -> None:
    save(release / "names.json", {name: read(pinfold) for name, read in observe.NAME_LISTS.items()})
    for name, policy in scenarios.POLICIES.items():
        save(release / f"policies/{name}.json", policy)
    host = make_host()
    save(release / "host.json", host)
    save(release / "stage.json", make_stage(pinfold, release, host))

    chosen: Json = {name: {"steps": steps} for name, steps in scenarios.SCENARIOS.items()}
    for name, steps in scenarios.STAGE_SCENARIOS.items():
        chosen[f"stage-{name}"] = {"steps": steps, "has_stage": True}
    for name, scenario in chosen.items():
        expected = observe.run_scenario(pinfold, release, scenario)
        save(release / f"scenarios/{name}.json", {**scenario, "expected": expected})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the release's build directory, fully built")
    pinfold = parser.parse_args().build.resolve() / "pinfold"
    release = observe.RELEASES / observe.output_of(pinfold, "--version").split()[1]
    if release.exists():
        sys.exit(f"{release} exists, and a release is recorded only once")
    try:
        record(pinfold, release)
    except BaseException:
        shutil.rmtree(release, ignore_errors=True)
        raise
    print(f"recorded {release}")


if __name__ == "__main__":
    main()
