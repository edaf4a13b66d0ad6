# shellcheck shell=bash
# two_networks: starts the calling script again in a network namespace whose eth0 leads to a second
# one, and names that in $PEER_NETWORK. It skips the test if namespaces are not allowed.
two_networks() {
	PATH=$PATH:/usr/sbin:/sbin
	if [[ -z ${IN_OWN_NETWORK-} ]]; then
		unshare --map-root-user --net true || exit 77
		IN_OWN_NETWORK=1 exec unshare --map-root-user --net bash "$0"
	fi
	# The second namespace lasts until this script, which holds the other end of its input, ends.
	coproc unshare --net bash -c 'echo $$ && read -r _'
	local holder network address=0
	read -r holder <&"${COPROC[0]}"
	export PEER_NETWORK=/proc/$holder/ns/net
	ip link add eth0 type veth peer name eth0 netns "$holder"
	for network in "/proc/$$/ns/net" "$PEER_NETWORK"; do
		address=$((address + 1))
		nsenter --net="$network" ip -batch - <<-END
			link set lo up
			address add 10.99.0.$address/24 dev eth0
			link set eth0 up
		END
	done
	for _ in {1..200}; do
		[[ $(ip link && nsenter --net="$PEER_NETWORK" ip link) != *"state UP"*"state UP"* ]] || return 0
		sleep 0.05
	done
	return 1
}
