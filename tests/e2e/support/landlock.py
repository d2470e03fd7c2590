"""Boxes whose runs use the Landlock backend, on this kernel or on an imitation of an older one."""

from support.harness import ATTEMPT, LANDLOCK_ABI, Box

BACKEND = ("--backend", "landlock")
SCOPES, UNIX_PATHS = 6, 9
# Each takes another path through the backend.
ABIS = [*(abi for abi in (1, 2, 4, SCOPES) if abi < LANDLOCK_ABI), LANDLOCK_ABI]
CONTAINER = (ATTEMPT, "--container")


def kernel(abi, reported=None):
    """A `via` prefix."""
    return ATTEMPT, "--landlock", reported or abi, abi


class LandlockBox(Box):
    """Where the ABI allows no children, runs get --no-children. Private directories go to `tmp`.

    A container's filter shows that the backend needs nothing that it refuses.
    """

    def __init__(self, *arguments, abi=LANDLOCK_ABI, host=CONTAINER):
        super().__init__(*arguments)
        self.abi = abi
        self.host_prefix = host
        self.flags = BACKEND if abi >= SCOPES else (*BACKEND, "--no-children")
        self.tmp = self.env["TMPDIR"] = self.root / "tmp"
        self.tmp.mkdir()

    def _on_host(self, via):
        return *self.host_prefix, *via, *(kernel(self.abi) if self.abi != LANDLOCK_ABI else ())

    def pinfold(self, *words, via=(), **options):
        done = super().pinfold(*words, via=self._on_host(via), **options)
        assert not [*self.tmp.iterdir()]
        return done

    def start(self, *words, via=(), **options):
        return super().start(*self.flags, *words, via=self._on_host(via), **options)

    def run(self, *words, **options):
        return super().run(*self.flags, *words, **options)

    def plan(self, *flags, **options):
        return super().plan(*self.flags, *flags, **options)
