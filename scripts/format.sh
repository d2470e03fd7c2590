# ./dev format [FILE...]
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

need_packages clang-format
if (($#)); then
	clang-format -i "$@"
else
	cd "$ROOT" || exit
	project_files '*.c' '*.h' | xargs -0 clang-format -i
fi
