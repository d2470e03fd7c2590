# ./dev test [PYTEST_ARG...]: every pass runs, even after one has failed.
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/users.sh
. "$ROOT/scripts/lib/users.sh"

NO_TEST_SELECTED=5 # pytest's exit status

# What the tests of everyday work run in the sandbox.
EVERYDAY_PACKAGES=(make cmake gdb python3-venv netbase tmux vim-tiny less)
# Some builds of nodejs include npm, and conflict with Debian's.
command -v npm >/dev/null || EVERYDAY_PACKAGES+=(npm)

# The egress tests' network, and their real clients. Dropbear is the ssh server because installing
# it starts no daemon.
EGRESS_PACKAGES=(iproute2 mount openssl ca-certificates curl python3-pip nodejs default-jre-headless
	openssh-client dropbear-bin)

# A finding ends the process, with a status that no test expects. Reports stay on stderr, where
# the end-to-end harness looks for them: init could not open a log file from inside the sandbox.
export ASAN_OPTIONS=exitcode=99:detect_stack_use_after_return=1${ASAN_OPTIONS:+:$ASAN_OPTIONS}
export UBSAN_OPTIONS=exitcode=99:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}

pytest=("$PYTHON" -B -m pytest -q -n 2 -p no:cacheprovider --rootdir=. -o testpaths=tests/e2e "$@")
summary=()
failures=0
narrowed=$(($# > 0))
any_selected=0

# pass TITLE COMMAND...
pass() {
	local title=$1 start=$SECONDS status=0 outcome=ok
	heading "$title"
	"${@:2}" || status=$?
	if ((status == NO_TEST_SELECTED && narrowed)); then
		outcome=empty
	elif ((status != 0)); then
		outcome=FAILED
		failures=$((failures + 1))
	fi
	summary+=("$(printf '%-8s%4d s  %s' "$outcome" $((SECONDS - start)) "$title")")
}

# unit_tests DIR
unit_tests() {
	[[ $(meson introspect --tests "$1") != '[]' ]] || die "$1/ defines no unit test"
	# Meson's 30 s is too close for a sanitized test on a busy machine.
	meson test -C "$1" --no-rebuild --print-errorlogs --timeout-multiplier 5
}

# end_to_end DIR PROJECT [RUNNER]
end_to_end() {
	local status=0
	"${3:-env}" PINFOLD_BIN="$2/$1/pinfold" PINFOLD_ATTEMPT="$2/build/attempt" "${pytest[@]}" ||
		status=$?
	((status == NO_TEST_SELECTED)) || any_selected=1
	return "$status"
}

# test_build DIR
test_build() {
	pass "$1/: unit tests" unit_tests "$1"
	pass "$1/: end to end, as uid $EUID" end_to_end "$1" "$ROOT"
	if ((EUID == 0)); then
		pass "$1/: end to end, as uid $UNPRIVILEGED_ID" end_to_end "$1" "$PUBLIC/project" \
			as_unprivileged
	fi
}

need_packages "${BUILD_PACKAGES[@]}" libcmocka-dev python3-pytest python3-pytest-xdist \
	bubblewrap strace git util-linux "${EGRESS_PACKAGES[@]}" "${EVERYDAY_PACKAGES[@]}"
cd "$ROOT" || exit
build_with_tests
# UBSan reads its options only at the first finding, when init has long wiped its environment.
build build-sanitize all -Dtests=true -Dwerror=true -Dstatic=false -Db_sanitize=address,undefined \
	-Dc_args=-fno-sanitize-recover=all
((EUID != 0)) || make_public_copy build/pinfold build/attempt build-sanitize/pinfold

test_build build
test_build build-sanitize

heading summary
printf '%s\n' "${summary[@]}"
((EUID == 0)) || say "ran as uid $EUID only: the tests marked 'root' need ./dev test run by root"
((any_selected)) || die "no end-to-end test was selected"
((failures == 0)) || die "$failures of ${#summary[@]} passes failed"
