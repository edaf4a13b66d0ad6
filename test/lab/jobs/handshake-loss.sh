# shellcheck shell=bash
# lab: guests only
# A thousand ucm connections, on default settings, over a link that loses and copies packets.
tc qdisc add dev "$NETDEV" root netem loss 10% duplicate 5%
trap 'tc qdisc del dev "$NETDEV" root' EXIT
"$BUILD/test/handshake/live" storm
