# shellcheck shell=bash
# The link that is cut is the loopback of a network namespace made for the purpose.
unshare --map-root-user --net true || exit 77
DAT_OVERRIDE=$SOURCE/test/net/dat.conf exec unshare --map-root-user --net "$BUILD/test/net/network" --cut
