"""What a large stage, and a deep one, cost to continue, list and apply."""

import subprocess
import sys
import tempfile
from pathlib import Path

from support import PINFOLD, verdict

DIRECTORIES = 1_000
FILES_IN_EACH = 1_000
DEPTHS = 1_000, 2_000
TARGET_MB = 16
WIDE = f"""
import os
for directory in range({DIRECTORIES}):
    os.makedirs(f"modules/package{{directory}}")
    for name in range({FILES_IN_EACH}):
        os.mknod(f"modules/package{{directory}}/file{{name}}.js")
"""
DEEP = """
import os
for _ in range({depth}):
    os.mkdir("d")
    os.chdir("d")
    os.mknod("f")
"""
# A child's peak starts at its parent's size, so the parent is time(1) and not Python.
TIME = ["/usr/bin/time", "--format", "%U %S %M", "--output"]


def measure(label: str, work: Path, *words: str) -> float:
    """Print the processor time and the peak memory of the largest process; return that in MB."""
    figures = work.parent / "figures"
    subprocess.run([*TIME, str(figures), *words], cwd=work, check=True, stdout=subprocess.DEVNULL)
    user, system, kilobytes = map(float, figures.read_text().split())
    print(f"  {label:12} {user + system:6.2f} s {kilobytes / 1000:6.1f} MB", flush=True)
    return kilobytes / 1000


def measure_stage(pinfold: str, script: str) -> float:
    root = tempfile.mkdtemp(prefix="pinfold-bench.", dir="/var/tmp")
    work, run = Path(root, "work"), [pinfold, "run", "--stage", "../stage", "--"]
    try:
        work.mkdir()
        subprocess.run([*run, "/usr/bin/python3", "-c", script], cwd=work, check=True)
        peak = max(measure("continue", work, *run, "/bin/true"),
                   measure("diff --json", work, pinfold, "diff", "../stage", "--json"))
        measure("apply", work, pinfold, "apply", "../stage")
        return peak
    finally:
        subprocess.run(["rm", "-rf", root], check=True)  # too deep for shutil.rmtree


def main(pinfold: str = PINFOLD) -> int:
    print(f"{DIRECTORIES * FILES_IN_EACH:,} new files:")
    peak = measure_stage(pinfold, WIDE)
    for depth in DEPTHS:
        print(f"{depth:,} nested directories, with a file in each:")
        measure_stage(pinfold, DEEP.format(depth=depth))
    return verdict(f"the first stage is continued and listed in {TARGET_MB} MB", peak < TARGET_MB)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
