# shellcheck shell=bash
# The conformance suite on TCP over loopback, between two processes.
# shellcheck source=test/conformance/run.bash
. "$SOURCE/test/conformance/run.bash"
exec "${conformance[@]}" --tcp --two-processes tcp
