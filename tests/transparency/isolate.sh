#!/bin/sh
# isolate.sh ID COMMAND...: PID 1 of one run's new namespaces, started by runs.py in its directory.
# Gives the run its own /home, temporary directories and loopback, and runs COMMAND as the user ID.
set -eu
[ $$ = 1 ] || {
	echo "isolate.sh: not in namespaces of its own" >&2
	exit 125
}
id=$1
shift

# The harness closes stdin once it has given the three pipes to the user.
read -r _ || :

# /var/tmp comes last, since it covers this directory. An empty /run hides the host's daemons.
mount --all --no-mtab --fstab fstab
ip link set lo up
cd "$HOME/work"

# This shell stays, to reap orphans. When it exits, the kernel kills what is left.
setpriv --reuid "$id" --regid "$id" --clear-groups env --default-signal "$@"
exit
