# shellcheck shell=bash
# The conformance suite on shared memory, with both sides in one process.
# shellcheck source=test/conformance/run.bash
. "$SOURCE/test/conformance/run.bash"
exec "${conformance[@]}" shm
