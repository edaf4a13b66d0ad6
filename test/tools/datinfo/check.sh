#!/bin/bash
# datinfo --check: on good adapters, on a faulty one, and between two programs.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"
isolate
ip link set lo up

{
	entry shm libdaplshm.so.2 "shm 0"
	entry tcp libdaplofi.so.2 "lo 0"
	entry down "$MOCK" down
	entry hollow "$MOCK" ""
} >dat.conf
quick=(--quick --timeout 60)

exits 0 --check shm "${quick[@]}"
like "the lines" "$out" $'\n'"RDMA read +ok +0 to [0-9]+ bytes.*"$'\n'"max_dto_per_ep +ok +256 of "
like "the block" "$out" "paste.*device: shm.*firmware: .*driver: .*rdma-core: .*ulimit -l: .*
result: [1-9][0-9] passed, 0 failed, 0 skipped, 0 not run
----- end -----$"
same "a good run is silent" "$err" ""

datinfo --check tcp --server --timeout 60 >served &
exits 0 --check tcp --host 127.0.0.1 --json "${quick[@]}"
wait $! || fail "the server failed: $(<served)"
like "the client's JSON" "$out" '"other_system": \[[^]]*"adapter: tcp,.*"healthy": true'
like "the server's block" "$(<served)" "other end: another host.*  adapter: tcp,.* 0 failed, 0 skipped"

# The preload must not reach a shell, so this goes past libtool's wrapper.
out=$(ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 LD_LIBRARY_PATH=$LIBS \
	LD_PRELOAD=$BUILD/test/tools/datinfo/.libs/faulty.so "$LIBS/datinfo" --check shm "${quick[@]}") &&
	fail "a faulty adapter passed: $out"
like "three faults, and nothing else" "$out" "passed, 3 failed, 0 skipped, 0 not run"
like "a crash" "$out" $'FAILED: reserved service point\n  server: crashed: Killed\n +faulty: last words'
like "wrong data" "$out" $'FAILED: max_iov_segments_per_dto\n[^F]*bytes in 2 segments: wrong data'
like "a limit that is refused" "$out" $'FAILED: max_recv_per_srq\n[^\n]*DAT_INSUFFICIENT_RESOURCES'

exits 1 --check down
like "an adapter that is down" "$out" $'connect +not run.*FAILED: open\n  client: link down'
exits 1 --check hollow
like "an adapter that cannot connect" "$out" "send +not run +the ends cannot connect.*1 passed, 1 failed"
exits 1 --check nonesuch
like "an unknown name" "$err" "no adapter is named nonesuch"

# Another program connects to the waiting end.
: >refused
datinfo --check shm --server --port 15900 --timeout 60 >refused &
for _ in {1..600}; do
	[[ $(<refused) != *Waiting* ]] || break
	sleep 0.1
done
exec 3<>/dev/tcp/127.0.0.1/15900
printf '%3000s' "" >&3
! wait $! || fail "a stranger passed for the other end"
like "a stranger" "$(<refused)" "FAILED: control connection.*not datinfo --check"
