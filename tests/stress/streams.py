"""Output that is endless, or that nobody reads."""

import contextlib
import itertools
import json
import os
import re
import select
import subprocess
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path

from fixture import (BACKENDS, LINGER, PATIENCE, PINFOLD, Fault, Fixture, children, comes_true,
                     finish, require)

BASELINE_BYTES = 4 << 20  # enough to fill every buffer that a capture keeps
GROWTH_KB = 1024
TIMEOUT = ["--timeout", "1500ms", "--grace", "100ms"]
MODES: dict[str, list[str]] = {
    "direct": [], "--max-output": ["--max-output", "1024G"], "--json": ["--json"],
}


def tree_peak_kb(pid: int) -> int:
    peak = re.search(r"^VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return (int(peak[1]) if peak else 0) + sum(map(tree_peak_kb, children(pid)))


def flood_once(fixture: Fixture, mode: str, size: int) -> int:
    """The peak memory of all the run's processes, read while the command waits at a gate."""
    workspace = fixture.new_directory()
    os.mkfifo(workspace / "gate")
    argv = ["sh", "-c", f"head -c {size} /dev/zero; : >done; : <gate"]
    if mode == "pool":
        process = fixture.start(PINFOLD, "serve", "--workspace", workspace, "--pool", "0")
        print(json.dumps({"id": 1, "argv": argv}), file=process.stdin, flush=True)
    else:
        process = fixture.start(PINFOLD, "run", "--workspace", workspace, *MODES[mode], *argv)
    if mode == "--max-output":
        assert process.stdout
        left = size
        while left > 0 and (chunk := os.read(process.stdout.fileno(), 1 << 20)):
            left -= len(chunk)
        require(left == 0, f"{mode}: {left} bytes of {size} are missing")
    comes_true(lambda: (workspace / "done").exists() or process.poll() is not None, 20 * PATIENCE)
    require((workspace / "done").exists(), f"{mode}: the output was not taken")
    peak = tree_peak_kb(process.pid)
    (workspace / "gate").write_text("")
    done = finish(process)
    require(done.returncode == 0, f"{mode}: exit status {done.returncode}: {done.stderr}")
    if mode != "--max-output":
        result = json.loads(done.stdout)
        counted = len(result["stdout"]) + result["stdout_omitted"]
        require(counted == size, f"{mode}: {counted} bytes are accounted for, of {size}")
    return peak


def flood(fixture: Fixture, is_short: bool) -> Iterator[str]:
    size = 100_000_000 if is_short else 10_000_000_000
    for mode in ("--json", "--max-output", "pool"):
        before, after = (flood_once(fixture, mode, each) for each in (BASELINE_BYTES, size))
        figures = f"{mode}: {before} kB after 4 MiB of output, {after} kB after {size / 1e9:g} GB"
        require(after - before < GROWTH_KB, figures)
        yield figures


def next_byte(fifo: int) -> bytes | None:
    return os.read(fifo, 1) if select.select([fifo], [], [], PATIENCE)[0] else None


def leave_unread(fixture: Fixture, flags: list[str], mode: str, reader: str) -> None:
    """The command holds a FIFO open, whose end therefore shows that the command is gone."""
    workspace = fixture.new_directory()
    os.mkfifo(workspace / "alive")
    chatter = 'i=0; while [ $((i += 1)) -lt 20 ]; do printf "%100000s"; done'
    argv = ["sh", "-c", f"trap '' TERM PIPE; exec 3>alive; echo >&3; {chatter}; exec {LINGER}"]
    policy = [*flags, *TIMEOUT, "--workspace", str(workspace)]
    ours, theirs = os.openpty() if reader == "stalled terminal" else os.pipe()
    # Now the pipe has room, but less than a write of its usual capacity needs.
    os.write(theirs, b"x" * 50_000 if reader == "stalled pipe" else b"")
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(open(ours, "rb"))
        alive = os.open(workspace / "alive", os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, alive)
        words = ["serve", *policy] if mode == "pool" else ["run", *policy, *MODES[mode], *argv]
        process = stack.enter_context(
            fixture.start(PINFOLD, *words, stdout=theirs, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        os.close(theirs)
        if mode == "pool":
            # The first result is what fills the pipe.
            for number, command in enumerate((["sh", "-c", chatter], argv)):
                print(json.dumps({"id": number, "argv": command}), file=process.stdin, flush=True)
        require(next_byte(alive) == b"\n", "the command did not start")
        if reader == "closed pipe":
            output.close()
        require(next_byte(alive) == b"", "the command outlived its timeout")
        # A result may wait for its reader, but the command's own output may not.
        if mode in ("--json", "pool"):
            output.close()
        require(comes_true(lambda: process.poll() is not None), "pinfold outlived the timeout")
        # 125 says that the output could not be written.
        require(process.returncode in (124, 125), f"exit status {process.returncode}")


def stall(fixture: Fixture, _: bool) -> Iterator[str]:
    flags = {backend: fixture.backend_flags(backend) for backend in BACKENDS}
    readers = ("stalled pipe", "closed pipe", "stalled terminal")
    cases = list(itertools.product(BACKENDS, (*MODES, "pool"), readers))
    with futures.ThreadPoolExecutor(len(cases)) as executor:
        attempts = [executor.submit(leave_unread, fixture, flags[backend], mode, reader)
                    for backend, mode, reader in cases]
    faults = [f"{', '.join(case)}: {attempt.exception()}"
              for case, attempt in zip(cases, attempts) if attempt.exception()]
    if faults:
        raise Fault("\n".join(faults))
    yield f"the timeout held in {len(cases)} cases: {', '.join(readers)}"
