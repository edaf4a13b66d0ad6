# shellcheck shell=bash
DAT_OVERRIDE=$SOURCE/test/ofi/dat.conf exec "$BUILD/test/ofi/network"
