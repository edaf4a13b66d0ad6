# shellcheck shell=bash
# lab: extended
# lab: timeout 400
# datinfo --check between the nodes: cma on RoCE, and ucm under the InfiniBand face.

between_nodes() {
	local out
	if ((NODE == 1)); then
		out=$(datinfo --check "$1" --server --timeout 60) || true
	else
		out=$(datinfo --check "$1" --host "$SERVER" --quick --timeout 60) || true
	fi
	echo "$out"
	[[ $out =~ rdma-core:\ [0-9].*\ 0\ failed,\ [0-9]\ skipped,\ 0\ not\ run ]]
	barrier "$1"
}

barrier start
between_nodes cma
# shellcheck source=test/lab/infiniband.sh
. "$SOURCE/test/lab/infiniband.sh"
between_nodes ucm
