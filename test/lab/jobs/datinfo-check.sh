# shellcheck shell=bash
# lab: extended
# lab: timeout 600
# lab: guests only
# datinfo --check between the nodes: cma on RoCE and on iWARP, and ucm under the InfiniBand face.

# between_nodes IA LINK
between_nodes() {
	local out
	if ((NODE == 1)); then
		out=$(datinfo --check "$1" --server --timeout 60) || true
	else
		out=$(datinfo --check "$1" --host "$SERVER" --quick --timeout 60) || true
	fi
	echo "$out"
	[[ $out =~ rdma-core:\ [0-9].*\ 0\ failed,\ [0-9]+\ skipped,\ 0\ not\ run ]]
	barrier "$1-$2"
}

barrier start
between_nodes cma roce

trap 'use_driver rxe; barrier rxe' EXIT
use_driver siw
barrier siw
between_nodes cma iwarp
trap - EXIT
use_driver rxe
barrier rxe

# shellcheck source=test/lab/infiniband.sh
. "$SOURCE/test/lab/infiniband.sh"
between_nodes ucm infiniband
