"""The cost of a launch: /bin/true under pinfold, and under bubblewrap as its users call it."""

import tempfile

from support import PINFOLD, bubblewrap, verdict
from support.timing import compare, time_in_turn

WARM_UP = 30
RUNS = 500


def against_bubblewrap(backend: str, target_ratio: float) -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        policy = ["--workspace", workspace]
        commands = {
            backend: [PINFOLD, "run", "--backend", backend, *policy, "--", "/bin/true"],
            "bubblewrap": [*bubblewrap.equivalent_of(policy, workspace), "--", "/bin/true"],
        }
        samples = time_in_turn(commands, WARM_UP, RUNS)

    ratio = compare(samples, backend, "bubblewrap")
    return verdict(f"median at most {target_ratio} of bubblewrap's", ratio <= target_ratio)
