# shellcheck shell=bash
# For the scripts here. Every entry of dat.conf keeps its traffic on loopback.
export DAT_OVERRIDE=$SOURCE/test/fabric/dat.conf
unset FI_PROVIDER
# By default rxm fills 64 MiB of buffers for each endpoint, which takes most of a short test.
export FI_OFI_RXM_MSG_RX_SIZE=128

# strict MODES COMMAND...: runs it with the library in strict/ in front of the real libfabric.
strict() {
	local real=${STRICT_LIBFABRIC:-$(${CC:-cc} -print-file-name=libfabric.so.1)}

	echo "modes: $1"
	STRICT_MODES=$1 STRICT_LIBFABRIC=$real \
		LD_LIBRARY_PATH=$BUILD/test/fabric/strict/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "${@:2}"
}

# The rest of these need namespaces of their own, which `suites` makes.

# on_psm2 COMMAND...: runs it on libfabric's real psm2 provider, and libpsm2's shared memory.
on_psm2() {
	PSM2_DEVICES=self,shm PSM2_ADDR_FMT=1 LD_PRELOAD=$BUILD/test/fabric/mock/.libs/psm2.so "$@"
}

# on_efa COMMAND...: runs it on the real efa provider in $LIBFABRIC_PREFIX, above two mock cards.
on_efa() {
	local sys=/sys/bus/pci/devices card
	if [[ ! -e $sys/efa ]]; then
		mount -t tmpfs none $sys
		mkdir -p $sys/{efa,class/infiniband_verbs}
		echo 6 >$sys/class/infiniband_verbs/abi_version
		for card in 0 1; do
			mkdir -p $sys/0000:00:0$card.0 $sys/class/infiniband/efa$card
			ln -s $sys/efa $sys/0000:00:0$card.0/driver
			ln -s $sys/0000:00:0$card.0 $sys/class/infiniband/efa$card/device
		done
	fi
	SYSFS_PATH=$sys LD_PRELOAD=$BUILD/test/fabric/mock/.libs/efa.so on_newest "$@"
}

# with_few_ports COMMAND...: runs it where new endpoints soon get the ports of old ones.
with_few_ports() {
	unshare --net sh -ec 'ip link set lo up; sysctl -qw net.ipv4.ip_local_port_range="40000 40007"; exec "$@"' - "$@"
}

# on_newest COMMAND...: runs it on the libfabric in $LIBFABRIC_PREFIX.
on_newest() {
	STRICT_LIBFABRIC=$LIBFABRIC_PREFIX/lib/libfabric.so.1 \
		LD_LIBRARY_PATH=$LIBFABRIC_PREFIX/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

# use_lab_fabric NAME: in a lab job, makes `fabric` the adapter for that provider on the lab's link.
use_lab_fabric() {
	DAT_OVERRIDE=$SHARE/dat$NODE.conf
	echo "fabric u2.0 threadsafe default libdaplofi.so.2 dapl.2.0 \"$NETDEV 0\" \"fabric=$1\"" >"$DAT_OVERRIDE"
}

provider_of() {
	sed -n "s/^$1 .*\"fabric=\(.*\)\"/\1/p" "$DAT_OVERRIDE"
}

# shows IA LIMIT: whether the adapter's provider has that limit. Those listed here are described in
# dapl-fabric(7). For any other, bare must show it, but cannot drive the two that run above mocks.
shows() {
	case $1:$2 in
	psm2:memory-for-peers | psm2:silent-memory-shortage) ;;
	efa:inherited-descriptors | psm2:inherited-descriptors) ;;
	psm2:fatal-limits | psm2:shared-queue) ;;
	efa:no-descriptor | psm2:no-descriptor | rxd:no-descriptor | sockets:no-descriptor) ;;
	efa:* | psm2:* | *:memory-for-peers | *:fatal-limits | *:shared-queue | *:no-descriptor) false ;;
	*) "$BUILD/test/fabric/bare" "$(provider_of "$1")" "$2" ;;
	esac
}

# excuse IA LIMIT TEST: adds the test to $except if libfabric shows that limit.
excuse() {
	shows "$1" "$2" || return 0
	echo "$1: leaving out $3, because libfabric shows $2"
	except+=(--except "$3")
}

# excuse_fork IA: keeps the suite from opening the adapter before it forks, if libfabric needs that.
excuse_fork() {
	shows "$1" useless-after-fork || return 0
	echo "$1: opening nothing before a fork, because libfabric shows useless-after-fork"
	except+=(--open-late)
}

# run_conformance IA [--two-processes]
run_conformance() {
	local except=()
	excuse_fork "$1"
	excuse "$1" descriptors-for-peers no_descriptor_takes_the_place_of_a_closed_standard_one
	if [[ ${2-} ]]; then
		excuse "$1" silent-memory-shortage a_limit_on_address_space_is_met_or_named
		excuse "$1" descriptors-for-peers a_peer_costs_a_mebibyte_of_address_space_and_one_descriptor
		# The timer wakes whichever sleeper leads, and the lead can change hands.
		excuse "$1" no-descriptor a_message_does_not_wake_every_sleeper
		excuse "$1" memory-for-peers a_peer_costs_a_mebibyte_of_address_space_and_one_descriptor
		excuse "$1" fatal-limits a_limit_on_file_size_is_met_or_named
		excuse "$1" fatal-limits an_accept_that_fails_at_once_can_be_made_again
	fi
	"$BUILD/test/conformance/conformance" --light "${except[@]}" "${@:2}" "$1"
}

run_reliability() {
	local except=()
	excuse_fork "$1"
	excuse "$1" shared-queue a_peer_is_killed_abandoned_or_resumed
	excuse "$1" shared-queue every_success_reached_the_peers_memory
	excuse "$1" pinned-buffers little_memory_can_be_locked
	excuse "$1" inherited-descriptors descriptors_are_high_and_close_on_exec
	"$BUILD/test/reliability/reliability" --light "${except[@]}" "$1"
}
