# shellcheck shell=bash
set -eu
TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR DAT_OVERRIDE=$SOURCE/test/soft/dat.conf
particulars=$BUILD/test/soft/particulars

# Naming every topic adds the tests that have a second process.
"$particulars" shm-tcp costs frames guest handshake lock secret silence strangers users visits

# The C library would give the service thread this much stack: too little, and more than there is.
for kib in 128 $((1 << 32)); do
	(
		ulimit -s "$kib" 2>/dev/null || exit 0
		exec "$particulars" shm-tcp the_first_connection_makes_a_private_file
	)
done
