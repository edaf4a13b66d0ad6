# shellcheck shell=bash
# For the tests here: entries that keep all traffic on this machine.
here=$BUILD/test/reliability
export DAT_OVERRIDE=$SOURCE/test/conformance/dat.conf

# each_provider FUNCTION: calls it with each IA name; shm goes with and without cross-memory copies.
each_provider() {
	local status=0
	"$1" shm || status=1
	DAPL_SHM_CROSS_MEMORY=0 "$1" shm || status=1
	"$1" tcp || status=1
	"$1" shm-tcp || status=1
	return "$status"
}

run_group() {
	"$here/reliability" "$1" "$(basename "$0" .sh)"
}
