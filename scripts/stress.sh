# ./dev stress [--short] [SCENARIO...]: tests/stress, as the caller and as an unprivileged uid.
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/users.sh
. "$ROOT/scripts/lib/users.sh"

USAGE_ERROR=2 # argparse's exit status

cd "$ROOT" || exit
need_packages "${BUILD_PACKAGES[@]}" python3 bubblewrap util-linux
build build pinfold

stress=("$PYTHON" -B tests/stress/main.py "$@")
failed=()
heading "stress, as uid $EUID"
"${stress[@]}" || {
	(($? != USAGE_ERROR)) || exit "$USAGE_ERROR"
	failed+=("$EUID")
}
if ((EUID == 0)); then
	make_public_copy build/pinfold
	heading "stress, as uid $UNPRIVILEGED_ID"
	as_unprivileged "${stress[@]}" || failed+=("$UNPRIVILEGED_ID")
else
	say "not root: ran as uid $EUID only"
fi
((${#failed[@]} == 0)) || die "stress failed as uid ${failed[*]}"
say "stress passed"
