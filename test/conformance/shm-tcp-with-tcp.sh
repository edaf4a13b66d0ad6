# shellcheck shell=bash
# The adapter with both paths and the one with only TCP talk to each other, in either role.
# shellcheck source=test/conformance/run.bash
. "$SOURCE/test/conformance/run.bash"
topics=(advertised connect datagram disconnect listen mixed transfer truth)
PEER_IA=tcp "${conformance[@]}" --light --two-processes shm-tcp "${topics[@]}"
PEER_IA=shm-tcp "${conformance[@]}" --light --two-processes tcp "${topics[@]}"
