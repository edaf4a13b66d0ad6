# shellcheck shell=bash
# The provider's own tests again, where cross-memory attach is denied from the start.
exec "$BUILD/test/shm/deny-cma" "$BUILD/test/shm/shm"
