# shellcheck shell=bash
# The conformance suite on shared memory, between two processes.
# shellcheck source=test/conformance/run.bash
. "$SOURCE/test/conformance/run.bash"
exec "${conformance[@]}" --two-processes shm
