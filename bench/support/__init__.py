"""What the benchmarks share."""

from pathlib import Path

PINFOLD = str(Path(__file__).resolve().parents[2] / "build" / "pinfold")


def verdict(target: str, met: bool) -> int:
    """Print whether a target is met, and return the benchmark's exit status."""
    print(f"target: {target}: {'met' if met else 'MISSED'}")
    return 0 if met else 1
