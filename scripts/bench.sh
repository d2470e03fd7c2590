# ./dev bench [NAME...]: each bench/NAME.py is a benchmark, and fails if it misses its target.
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/users.sh
. "$ROOT/scripts/lib/users.sh"

PEERS=.cache/peers
SANDBOX_RUNTIME=0.0.78 # the last that runs on Node 20

# Neither is installed on the system, and firejail is not left setuid.
fetch_peers() {
	need_packages socat ripgrep
	need_npm
	mkdir -p "$PEERS"
	quietly npm install --prefix "$PEERS/sandbox-runtime" --prefer-offline --ignore-scripts \
		--no-audit --no-fund --no-package-lock "@anthropic-ai/sandbox-runtime@$SANDBOX_RUNTIME"
	if ((EUID == 0)) && has_apt && [[ ! -d $PEERS/firejail ]]; then
		need_packages libapparmor1
		quietly env -C "$PEERS" apt-get download firejail
		mkdir -m 700 "$PEERS/firejail"
		dpkg-deb --extract "$PEERS"/firejail_*.deb "$PEERS/firejail/files"
		chmod -R ug-s "$PEERS/firejail"
		rm "$PEERS"/firejail_*.deb
	fi
}

cd "$ROOT" || exit
known=()
for file in bench/*.py; do
	known+=("$(basename "$file" .py)")
done
(($#)) || set -- "${known[@]}"
for name; do
	[[ -f bench/$name.py ]] || die "no benchmark '$name'; there are: ${known[*]}"
done

need_packages "${BUILD_PACKAGES[@]}" python3 bubblewrap util-linux iproute2 mount curl make nodejs \
	time
build build pinfold
[[ " $* " != *" peers "* ]] || fetch_peers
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
	# The public copy has no .cache, and firejail would need to be setuid.
	if ((EUID == 0)) && [[ $name != peers ]]; then
		heading "$name, as uid $UNPRIVILEGED_ID"
		as_unprivileged "$PYTHON" -B "bench/$name.py" || failed+=("$name(unprivileged)")
	fi
done
((${#failed[@]} == 0)) || die "failed or missed a target: ${failed[*]}"
say "no target is missed"
