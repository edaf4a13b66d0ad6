# shellcheck shell=bash
DAT_OVERRIDE=$SOURCE/test/net/dat.conf exec "$BUILD/test/net/protocol"
