#!/bin/bash
# exports.sh LIBRARY HEADER: the library exports what the header declares, versioned, and no more;
# and it imports nothing that would end, fork or reconfigure its host.
set -euo pipefail

diff <(grep -oE '\bpinfold_[a-z_]+\(' "$2" | tr -d '(' | sort -u) \
	<(nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sed 's/@@PINFOLD_.*/ versioned/' |
		sed -E 's/^([^ ]+)$/\1 unversioned/; s/ versioned$//' | sort)

imports=$(nm -D --undefined-only "$1" | awk '{ sub(/@.*/, "", $2); print $2 }')
grep -qx posix_spawn <<<"$imports"
if grep -xE 'v?fork|_?exit|abort|signal|sigaction|stdout|stderr|puts|setenv|chdir' <<<"$imports"; then
	exit 1
fi
