# shellcheck shell=bash
# lab: timeout 1500
# lab: guests only
# Too slow for CI: test/lab/run build test/lab/slow/dead-host.sh
# Cuts the link under idle connections, with default settings, and holds them to the bounds in
# doc/reliability.md.
# shellcheck source=test/lab/outages.sh
. "$SOURCE/test/lab/outages.sh"

during cut_link idle-45 cma scm ucm tcp

trap 'rdma link delete "$DEVICE"; restore' EXIT
rdma link delete "$DEVICE"
rdma link add "$DEVICE" type siw netdev "$NETDEV"
during cut_link idle-1080 cma
