# shellcheck shell=bash
# lab: guests only
# scm does not take its address from a container bridge or a link-local interface that comes first.
((NODE == 1)) || exit 0

# The guest has a single interface, so the labels of its addresses stand in for several.
trap 'ip -4 address flush dev "$NETDEV"; restore_address' EXIT
ip -4 address flush dev "$NETDEV"
ip address add 172.17.0.1/16 dev "$NETDEV" label docker0
ip address add 169.254.0.2/16 dev "$NETDEV"
ip address add "$SERVER/24" dev "$NETDEV"
ip -4 address show dev "$NETDEV"

out=$(datinfo scm)
echo "$out"
[[ $out == *"$SERVER"* && $out != *172.17.0.1* && $out != *169.254.0.2* ]]
