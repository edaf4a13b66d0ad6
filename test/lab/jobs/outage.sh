# shellcheck shell=bash
# lab: guests only
# lab: extended
# Takes the link, and then the device, from under busy connections.
# shellcheck source=test/lab/outages.sh
. "$SOURCE/test/lab/outages.sh"
# A silent peer is then noticed in about 2 s, and 4 s on tcp.
export DAPL_ACK_TIMER=16 DAPL_TCP_TIMEOUT_MS=4000

during cut_link cut cma scm ucm tcp
during down_port down scm ucm tcp

# The kernel's own handshake queue does not survive cma's disconnect on a port that is down. Only a
# new device mends it: see doc/reliability.md.
during down_port lost cma scm ucm tcp
delete_device
restore
barrier mended

during delete_device lost cma scm ucm
