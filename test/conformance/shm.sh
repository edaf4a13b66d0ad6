#!/bin/bash
# The conformance suite on shared memory. Any arguments are a command to run it under.
set -eu
export DAT_OVERRIDE=$SOURCE/test/conformance/dat.conf
exec "$@" "$BUILD/test/conformance/conformance" shm
