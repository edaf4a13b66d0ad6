# shellcheck shell=bash
# Includes point one way: tools to the public headers, transports to the core, the core to neither.
set -euo pipefail
cd "$SOURCE"
status=0

forbid() {
	local pattern=$1
	shift
	if grep -rnE --include='*.[ch]' "^#include ($pattern)" "$@"; then status=1; fi
}

transports='"(openib_[a-z]+|shm|net)/|<(infiniband|rdma)/'
forbid "$transports" dapl/common dat
forbid '"(base|common)/' dat/include
forbid '"common/' base dat
forbid "$transports"'|"(base|common)/' tools/support test/dtest test/dapltest tools/datperf examples
forbid '"openib_|"net/' dapl/shm
exit $status
