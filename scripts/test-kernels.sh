# ./dev test-kernels [GUEST...]
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

need_packages python3
exec "$PYTHON" -B "$ROOT/tests/kernels/run.py" "$@"
