"""Describe the machine, without which a figure means little."""

import os
import platform
import re
import subprocess
from pathlib import Path


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def main() -> None:
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    bubblewrap = subprocess.check_output(["bwrap", "--version"], text=True).strip()
    print(f"machine: {processor()}, {len(os.sched_getaffinity(0))} CPUs, {memory_gib:.0f} GiB")
    print(f"system:  Linux {platform.release()} {platform.machine()}, {bubblewrap}")
    print(f"load:    {os.getloadavg()[0]:.2f} over the last minute")


if __name__ == "__main__":
    main()
