# shellcheck shell=bash
# The adapter with both paths. A victim is on another host, while the connection that must carry on
# is local. In a storm, rank 0 has only remote peers and the others have both kinds.
set -eu
# shellcheck source=test/reliability/native.bash
. "$SOURCE/test/reliability/native.bash"
# shellcheck source=test/harness/networks.bash
. "$SOURCE/test/harness/networks.bash"
two_networks
"$here/reliability" --light shm-tcp-eth0 faults
"$here/reliability" shm-tcp-eth0 storms
"$here/reliability" --light shm-tcp-eth0 guest
