#!/bin/bash
# The same where the kernel denies cross-memory attach, as in most containers.
exec bash "$SOURCE/test/conformance/shm.sh" "$BUILD/test/shm/deny-cma"
