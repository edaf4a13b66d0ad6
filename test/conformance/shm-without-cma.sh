# shellcheck shell=bash
# Two processes on shared memory, where the kernel denies cross-memory attach as in most containers.
# shellcheck source=test/conformance/run.bash
. "$SOURCE/test/conformance/run.bash"
exec "$BUILD/test/shm/deny-cma" "${conformance[@]}" --two-processes shm
