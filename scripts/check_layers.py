"""Fails if a file in src/ includes a header that its directory may not use.

docs/architecture.md explains the layers. Run it from the project's root.
"""

import re
import sys
from pathlib import Path

BELOW_SANDBOX = ("base", "policy", "workspace", "plan")

# Each directory may use itself, and these. The longest matching name counts, on both sides.
MAY_USE: dict[str, tuple[str, ...]] = {
    "base": (),
    "policy": ("base",),
    "workspace": ("base",),
    "plan": ("base", "policy", "workspace"),
    "sandbox": ("base", "plan"),
    "sandbox/namespace": ("base", "plan", "sandbox"),
    "sandbox/landlock": ("base", "plan", "sandbox"),
    "helpers": ("base",),
    "runtime": (*BELOW_SANDBOX, "sandbox", "helpers"),
    "tools": (*BELOW_SANDBOX, "sandbox", "helpers", "runtime"),
    "frontend": (*BELOW_SANDBOX, "runtime", "tools"),
}


def layer_of(path: str) -> str | None:
    names = [name for name in MAY_USE if path.startswith(name + "/")]
    return max(names, key=len) if names else None


def faults(source: Path, root: Path) -> list[str]:
    own = layer_of(source.relative_to(root).as_posix())
    if own is None:
        return [f"{source}: is in no layer"]
    found = []
    for header in re.findall(r'(?m)^#\s*include\s*["<](.+)[">]', source.read_text()):
        used = layer_of(header)
        if ".." in header or used not in (None, own, *MAY_USE[own]):
            found.append(f"{source}: {own}/ may not include {header}")
    return found


def main(root: Path) -> int:
    found = [fault for source in sorted(root.rglob("*.[ch]")) for fault in faults(source, root)]
    print("\n".join(found), end="\n" if found else "", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "src")))
