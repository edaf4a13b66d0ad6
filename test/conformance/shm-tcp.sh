# shellcheck shell=bash
# The conformance suite on the adapter with both paths, where every peer is on this host.
# shellcheck source=test/conformance/run.bash
. "$SOURCE/test/conformance/run.bash"
"${conformance[@]}" --light --except patience shm-tcp
"${conformance[@]}" --light --two-processes shm-tcp
