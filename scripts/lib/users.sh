# Running part of the project as an unprivileged user, for a caller who is root.
# shellcheck shell=bash

# Print a uid that no account or group has. It is never 65534, which is also how an unmapped uid
# reads inside a user namespace and so would hide a wrong mapping.
unused_id() {
	local id=54321
	while getent passwd "$id" >/dev/null || getent group "$id" >/dev/null; do
		id=$((id + 1))
	done
	echo "$id"
}

# make_public_copy FILE...: copy the project and these built files to a new directory that
# everyone can read, named by $PUBLIC and removed on exit. The checkout may lie beneath /root.
make_public_copy() {
	PUBLIC=$(mktemp -d /var/tmp/pinfold-dev.XXXXXX)
	trap 'rm -rf --one-file-system "$PUBLIC"' EXIT
	mkdir "$PUBLIC/project" "$PUBLIC/home"
	{
		project_files '*'
		printf '%s\0' "$@"
	} | tar -C "$ROOT" --null -T - -c | tar -C "$PUBLIC/project" -x --no-same-owner
	chmod -R a+rX "$PUBLIC"
	UNPRIVILEGED_ID=$(unused_id)
	chown "$UNPRIVILEGED_ID:$UNPRIVILEGED_ID" "$PUBLIC/home"
}

# as_unprivileged [NAME=VALUE...] COMMAND...: run in the public copy, without root's environment.
as_unprivileged() {
	local name kept=()
	for name in TERM NO_COLOR CI ASAN_OPTIONS UBSAN_OPTIONS "${!PINFOLD_@}"; do
		[[ ! -v $name ]] || kept+=("$name=${!name}")
	done
	setpriv --reuid "$UNPRIVILEGED_ID" --regid "$UNPRIVILEGED_ID" --clear-groups --inh-caps=-all \
		env -i -C "$PUBLIC/project" PATH=/usr/bin:/bin LANG=C.UTF-8 HOME="$PUBLIC/home" \
		USER=pinfold-test LOGNAME=pinfold-test "${kept[@]}" "$@"
}
