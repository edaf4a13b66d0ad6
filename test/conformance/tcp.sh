#!/bin/bash
# The conformance suite on TCP, over loopback.
set -eu
export DAT_OVERRIDE=$SOURCE/test/conformance/dat.conf
exec "$BUILD/test/conformance/conformance" tcp
