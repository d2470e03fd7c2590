# ./dev generate: rewrite the committed files that are made from tables in src/.
# shellcheck shell=bash source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

(($# == 0)) || die "usage: ./dev generate"
cd "$ROOT" || exit
need_packages "${BUILD_PACKAGES[@]}" python3
build build 'pinfold packaging/policy.schema.json'

"$PYTHON" -B scripts/option_types.py build/packaging/policy.schema.json
errors=$("$PYTHON" -B scripts/error_docs.py build/pinfold)
printf '%s\n' "$errors" >docs/errors.md
