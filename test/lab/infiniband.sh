# shellcheck shell=bash
# For jobs that run under the InfiniBand face, which ib_face.c describes. Every program that the job
# starts from here on sees an InfiniBand port, and $SERVER is a host name.
export LD_PRELOAD=${SHARE%/*}/ib_face.so

# As on Debian, a node's own name resolves to 127.0.1.1.
printf '127.0.0.1 localhost\n127.0.1.1 node%d\n%s node%d\n' "$NODE" "$PEER" $((3 - NODE)) >"$TMPDIR/hosts"
mount --bind "$TMPDIR/hosts" /etc/hosts
trap 'umount /etc/hosts; restore_address' EXIT
export SERVER=node1
