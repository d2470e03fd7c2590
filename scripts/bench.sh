# ./dev bench [NAME...]: each bench/NAME.py is a benchmark, and fails if it misses its target.
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/users.sh
. "$ROOT/scripts/lib/users.sh"

cd "$ROOT" || exit
known=()
for file in bench/*.py; do
	known+=("$(basename "$file" .py)")
done
(($#)) || set -- "${known[@]}"
for name; do
	[[ -f bench/$name.py ]] || die "no benchmark '$name'; there are: ${known[*]}"
done

need_packages "${BUILD_PACKAGES[@]}" python3 bubblewrap util-linux iproute2 mount curl make nodejs
build build pinfold
if ((EUID == 0)); then
	make_public_copy build/pinfold
else
	say "not root: measuring as uid $EUID only"
fi

"$PYTHON" -B bench/support/machine.py
failed=()
for name; do
	heading "$name, as uid $EUID"
	"$PYTHON" -B "bench/$name.py" || failed+=("$name")
	if ((EUID == 0)); then
		heading "$name, as uid $UNPRIVILEGED_ID"
		as_unprivileged "$PYTHON" -B "bench/$name.py" || failed+=("$name(unprivileged)")
	fi
done
((${#failed[@]} == 0)) || die "failed or missed a target: ${failed[*]}"
say "every target is met"
