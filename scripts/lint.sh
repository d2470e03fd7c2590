# ./dev lint [LINTER...]: every linter runs, even after one has failed.
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

LINTERS=(clang-format clang-tidy shellcheck flake8 mypy)

lint_clang-format() {
	project_files '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
}

lint_clang-tidy() {
	# It needs the build's compile commands and generated headers. The flags there are gcc's.
	(build_with_tests) || return
	project_files '*.c' |
		xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet -p build \
			--extra-arg=-Wno-unknown-warning-option --extra-arg=-Qunused-arguments 2>&1 |
		sed -E '/^[0-9]+ warnings? generated\.$/d'
}

lint_shellcheck() {
	project_files dev .ci/run '*.sh' | xargs -0 shellcheck --external-sources
}

lint_flake8() {
	project_files '*.py' | xargs -0 "$PYTHON" -m flake8
}

lint_mypy() {
	project_files 'bench/*.py' 'scripts/*.py' 'tests/kernels/*.py' | xargs -0 "$PYTHON" -m mypy
}

(($#)) || set -- "${LINTERS[@]}"
packages=()
for linter; do
	[[ " ${LINTERS[*]} " == *" $linter "* ]] || die "no linter '$linter'; there are: ${LINTERS[*]}"
	packages+=("$linter")
	[[ $linter != clang-tidy ]] || packages+=("${BUILD_PACKAGES[@]}" libcmocka-dev)
done
need_packages "${packages[@]}"

cd "$ROOT" || exit
failed=()
for linter; do
	heading "$linter"
	"lint_$linter" || failed+=("$linter")
done
((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
say "lint passed"
