#!/bin/bash
# datinfo --pid, on both ends of a connection that has hung, and on processes that cannot answer.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"
command -v python3 >/dev/null || skip "no python3 to read the JSON"
trap 'kill -KILL $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT

odd_name=$'a "name" 100% é'
{
	entry shm libdaplshm.so.2 "shm 0"
	entry '"a \"name\" 100% é"' libdaplofi.so.2 "lo 0"
} >dat.conf
mkfifo release
exec 3<>release

# still_runs PID: pauses, for a loop that waits for the process to do something.
still_runs() {
	kill -0 "$1" || fail "process $1 has ended"
	sleep 0.01
}

# comes_to_show PID REGEX: asks until the process has got that far.
comes_to_show() {
	local deadline=$((SECONDS + 60))
	until out=$(datinfo --pid "$1" --timeout 60 2>&1) && [[ $out =~ $2 ]]; do
		((SECONDS < deadline)) || fail "process $1 shows '$out', not '$2'"
		sleep 0.05
	done
}

for ia in shm "$odd_name"; do
	"$BUILD/test/tools/datinfo/stuck" "$ia" <release >qualifier &
	receiver=$!
	comes_to_show $receiver "for connection requests[^"$'\n'"]*"$'\n'" +a thread is asleep"
	qualifier=$(<qualifier)
	like "the listener" "$out" "Adapter $ia: .*listener on qualifier $qualifier,.*UNCONNECTED"

	"$BUILD/test/tools/datinfo/stuck" "$ia" "$qualifier" &
	sender=$!
	comes_to_show $sender "WAITING: [^"$'\n'"]*receive.*a thread is asleep"
	like "the sender" "$out" "RC, CONNECTED for .*, peer .*requests: 1 outstanding of 1 posted; the oldest: send.*receives: 2 outstanding"

	exits 0 --pid $sender --json --timeout 60
	holds "d['pid'] == $sender and d['complete'] and len(d['adapters']) == 1"
	holds "d['adapters'][0]['name'] == sys.argv[1] and not d['adapters'][0]['listeners']" "$ia"
	holds "[(e['state'], e['requests_outstanding'], e['receives_outstanding'], e['requests_oldest_ms'] >= 250)
		for e in d['adapters'][0]['endpoints']] == [('CONNECTED', 1, 2, True)]"
	holds "[e['id'] for e in d['adapters'][0]['evds'] if e.get('waiter') == 'asleep']
		== [d['adapters'][0]['endpoints'][0]['request_evd']]"
	holds "d['adapters'][0]['counters']['DCNT_IA_EP_CREATE'] == 1"

	kill -STOP $receiver
	until [[ $(<"/proc/$receiver/stat") == *") T "* ]]; do still_runs $receiver; done
	exits 1 --pid $receiver
	like "a stopped process" "$err" "is stopped"
	kill -CONT $receiver

	# A reader that connects and never reads must not keep the process from its work.
	python3 - $sender >reader <<-'END' &
		import os, socket, sys, time
		held = {os.readlink(entry.path) for entry in os.scandir(f"/proc/{sys.argv[1]}/fd")}
		rows = [line.split() for line in open("/proc/net/unix", errors="replace")]
		name = next(row[7] for row in rows if f"socket:[{row[6]}]" in held and "@dapl-status/" in row[-1])
		reader = socket.socket(socket.AF_UNIX)
		reader.connect("\0" + name[1:])
		print("connected", flush=True)
		time.sleep(100)
	END
	reader=$!
	until [[ -s reader ]]; do still_runs $reader; done

	echo >&3
	wait $sender || fail "being looked at harmed the sender"
	wait $receiver || fail "being looked at harmed the receiver"
	kill $reader
	rm reader
done

exits 1 --pid $$
like "a process without DAT" "$err" "has no adapter open"
exits 1 --pid 2147483647
like "no process" "$err" "there is no process"
exits 2 --pid 0
exits 2 --pid $$ shm

# serving REPORT: a process whose status socket gives these bytes, or nothing at all for "".
serving() {
	rm -f ready
	python3 - "$1" >ready <<-'END' &
		import os, socket, sys
		listener = socket.socket(socket.AF_UNIX)
		listener.bind(f"\0dapl-status/test{os.getpid()}")
		listener.listen()
		print("ready", flush=True)
		while True:
		    peer = listener.accept()[0]
		    if sys.argv[1]:
		        peer.sendall(os.fsencode(sys.argv[1]))
		        peer.close()
	END
	until [[ -s ready ]]; do still_runs $!; done
}

serving ""
exits 1 --pid $! --timeout 1
like "no answer" "$out" "INCOMPLETE: no answer in 1 s"
serving $'adapter name=12 device=%1b[2J%ff%z new=1 bare\nfuture x=1\nevd id=007 locked=1\nevd id=3 depth=12'
exits 1 --pid $! --timeout 60
like "a report that is cut short" "$out" "EVD 007.*LOCKED.*INCOMPLETE: its answer was cut short"
[[ $out != *$'\e'* ]] || fail "a control character reached the terminal"
exits 1 --pid $! --json --timeout 60
holds "[(a['name'], a['device'], a['new'], a['evds']) for a in d['adapters']]
	== [('12', '\x1b[2J\ufffd%z', 1, [{'id': 7, 'locked': 1}])]"

# Only root can become another user, who must also be able to read the build.
nobody=(env "LD_LIBRARY_PATH=$LIBS" setpriv --reuid 65534 --regid 65534 --clear-groups)
"${nobody[@]}" "$LIBS/datinfo" --help >/dev/null 2>&1 || exit 0
"$BUILD/test/tools/datinfo/stuck" shm <release >/dev/null &
comes_to_show $! listener
! out=$("${nobody[@]}" "$LIBS/datinfo" --pid $! 2>&1) || fail "another user was shown: $out"
like "another user" "$out" "belongs to another user"
