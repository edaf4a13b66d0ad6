#!/bin/bash
# datinfo --jobs, in namespaces where the test's own processes are the only ones.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"
isolate --pid --fork --kill-child --mount-proc --uts
command -v python3 >/dev/null || skip "no python3 to read the JSON"
ip link set lo up
python3 -c 'import socket; socket.sethostname("node7.example")'
unset PMI_RANK
export SLURM_PROCID=99

{
	entry shm libdaplshm.so.2 "shm 0"
	entry tcp libdaplofi.so.2 "lo 0"
} >dat.conf

await_ready() {
	local deadline=$((SECONDS + 120))
	until (($(wc -l <ready) == $1)); do
		((SECONDS < deadline)) || fail "$1 ranks did not start: $(<ranks.log)"
		sleep 0.05
	done
}

# start IA COUNT REACH ROLE leaves the process ids in $pids, by rank.
start() {
	: >ready
	"$BUILD/test/tools/datinfo/ranks" "$@" >>ready 2>ranks.log &
	launcher=$!
	await_ready "$2"
	mapfile -t pids < <(sort -nk2 ready | cut -d' ' -f3)
}

finish() {
	kill -KILL "${pids[@]}" 2>/dev/null || true
	wait "$launcher"
}

# verdict STATUS TEXT: this is the only verdict.
verdict() {
	exits "$1" --jobs --timeout 60
	same "the verdict in $out" "$(sed -n 's/^node7: VERDICT: //p' <<<"$out")" "$2"
	! grep -v '^node7: ' <<<"$out" || fail "those lines do not name the host"
}

exits 0 --jobs
same "no processes" "$out" "node7: no process of this user has a DAT adapter open"
exits 2 --jobs --pid 1
exits 2 --jobs shm

for ia in shm tcp; do
	start "$ia" 4 3 wait
	verdict 1 "ranks 0-3 wait for each other, and nothing is in flight: a deadlock"
	like "a row" "$out" "node7: +${pids[2]} +2 +ranks +$ia +waiting +ranks 0-1,3"$'\n'
	same "lines in $out" "$(wc -l <<<"$out")" 6

	kill -STOP "${pids[2]}"
	until [[ $(<"/proc/${pids[2]}/stat") == *") T "* ]]; do sleep 0.01; done
	verdict 1 "rank 2 (pid ${pids[2]}) is stopped; ranks 0-1,3 are waiting for it"
	exits 1 --jobs --json --timeout 60
	holds "[(v['verdict'], v['pids'], v['waiting']) for v in d['verdicts']]
		== [('stopped', [${pids[2]}], [${pids[0]}, ${pids[1]}, ${pids[3]}])] and not d['healthy']"
	holds "[(p['rank'], p['state'], len(p['peers'])) for p in d['processes']]
		== [(0, 'waiting', 3), (1, 'waiting', 3), (2, 'stopped', 0), (3, 'waiting', 3)]"
	finish

	start "$ia" 3 2 deaf
	verdict 1 "rank 1 (pid ${pids[1]}) has posted no receive; ranks 0,2 are waiting for it"
	like "who waits for whom" "$out" "rank 0 \(pid ${pids[0]}\) waits for rank 1 \(pid ${pids[1]}\): "
	finish

	start "$ia" 3 1 sleep
	verdict 1 "rank 1 (pid ${pids[1]}) is not calling the library; ranks 0,2 are waiting for it"
	like "how" "$out" "is blocked outside the library"
	finish
done

for role in compute glance; do
	start shm 3 2 $role
	verdict 1 "rank 1 (pid ${pids[1]}) is not calling the library; ranks 0,2 are waiting for it"
	like "how" "$out" "is computing outside the library"
	finish
done

for role in cno datagram; do
	start shm 2 1 $role
	verdict 1 "ranks 0-1 wait for each other, and nothing is in flight: a deadlock"
	exits 0 --pid "${pids[1]}" --json --timeout 60
	holds "[p['peer_pid'] for a in d['adapters'] for p in a['endpoints'] + a['address_handles'] if 'peer_pid' in p]
		== [${pids[0]}]"
	finish
done

# Ranks in containers cannot tell which of this host's processes their peers are.
: >ready
pids=()
for rank in 0 1 2; do
	PMI_RANK=$rank unshare --pid --fork --kill-child "$BUILD/test/tools/datinfo/ranks" tcp 3 1 wait >>ready &
	pids+=($!)
done
await_ready 3
exits 0 --jobs --timeout 60
like "containers" "$out" "VERDICT: ranks 0-2 wait, and may be held up from [^ ]+$"
mapfile -t ranks < <(awk '$5 == "tcp" { print $2 }' <<<"$out")
kill -KILL "${ranks[@]}"
wait "${pids[@]}" || true

: >ready
PMI_RANK=0 unshare --net "$BUILD/test/tools/datinfo/ranks" shm 1 0 wait >>ready &
await_ready 1
verdict 0 "rank 0 (pid $!) is not communicating, and no peer here waits for it"
kill $!
wait $! || true

start shm 3 2 chat
verdict 0 "ranks 0-1 are moving data"
finish

start shm 2 0 sleep
verdict 0 "ranks 0-1 are not communicating, and no peer here waits for them"

# A process that never answers, with a name that a terminal would obey.
mkfifo mute
python3 - >mute <<-'END' &
	import os, socket, time
	open("/proc/self/comm", "w").write('\x1b[2J"')
	listener = socket.socket(socket.AF_UNIX)
	listener.bind(f"\0dapl-status/{os.getpid()}/0")
	listener.listen()
	print(flush=True)
	time.sleep(100)
END
mute=$!
read -r <mute
exits 1 --jobs --json --timeout 3
holds "[(v['verdict'], v['pids']) for v in d['verdicts']] == [('no-answer', [$mute]), ('idle', [${pids[0]}, ${pids[1]}])]"
holds "d['processes'][-1]['program'] == '\x1b[2J\"' and d['processes'][-1]['rank'] == 99"
exits 1 --jobs
[[ $out != *$'\e'* ]] || fail "a control character reached the terminal"
kill $mute
finish

start shm 256 1 wait
verdict 1 "ranks 0-255 wait for each other, and nothing is in flight: a deadlock"
finish
