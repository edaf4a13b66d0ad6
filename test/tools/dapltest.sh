#!/bin/bash
# dapltest. One server lives through all its clients, good and bad.
# shellcheck source=test/tools/common.sh
. "$SOURCE/test/tools/common.sh"

qualifier=24000
to=(-s 127.0.0.1 -n "$qualifier")

passes() {
	run 0 dapltest -T "$1" "${to[@]}" "${@:2}"
	says client 'End of Work -- Client Exiting'
	is_clean client
}

start server dapltest -T S -n $qualifier
will_say server 'Service Point Ready - ofa-v2-shm'
run 1 dapltest -T S -n $qualifier
says client DAT_CONN_QUAL_IN_USE

echo "# Transactions"
passes T -i 10 -t 2 -w 2 client SR 2000 server SR 1000 4 client RW 8000 server RW 8000 server RR 32000
says client '2 threads, 2 EPs'
says client '^Total Send       :       0.08 MB - '
figures client 'Total WQE' 'n[3] == 0.08 && n[5] == 0.16 && n[7] == 1.28 && n[9] == 0.64 &&
	near(n[4], n[1] * 0.08 / 200) && near(n[8], n[1] * 1.28 / 200)'
passes T -i 260 -V client SR 100 3 server RW 333 2 client RR 77 4 server RR 1 client RW 512 server SR 9
passes T -i 5 -P -t 2 -w 2 -V client SR 1024 3 -f server SR 2048 1 -f
passes T -i 1 -r -w 3 -R be client SR server SR

echo "# Performance"
passes P -i 64 -p 8 RW 4096 4
says client 'Total Data Exchanged : 1.00 MB'
figures client raw: 'n[1] == 64 && n[2] == 4096 && n[3] == 4 && n[4] == 8 && near(n[7], n[6] / 64)'
figures client '^Latency' '0 < n[3] && n[3] <= n[1] && n[1] <= n[2]'
passes P -i 20 -m p RR
says client 'Mode +: polling'
says client '^raw: RR, 20, 4096, 1, 20,'
is_clean server

echo "# Arguments from a file, as an editor on Windows saves it"
printf '\xef\xbb\xbf# nightly\r\n-T t\t-s 127.0.0.1 -n %s \\\r\n\r\n-i 20# short\r\nCLIENT sr 4000\r\nServer SR' \
	$qualifier >arguments
run 0 dapltest -f arguments
says client 'Total Send +: +0.08 MB'

echo "# Failures end one test only"
run 1 corrupting dapltest -T T "${to[@]}" -V client RW client SR server SR
never_says client 'Total WQE'
will_say server 'Validation Error :: RDMA_WRITE'
run 1 dapltest -T T "${to[@]}" client SR 16 256 server SR
says client 'Test Error: .* segments, not 256'

while IFS='|' read -r manner message; do
	run 0 "$BUILD/test/tools/bad_client" $qualifier "$manner"
	will_say server "Test Error: .*$message"
done <<'END'
short|16 bytes where 8192 were due
long|DAT_DTO_ERR_LOCAL_LENGTH
noise|protocol version
threads|no connections, or too many
empty|empty or too large
greedy|more than half this machine's memory
END

echo "# Several clients at once, of which one is stopped and then killed"
start doomed dapltest -T T "${to[@]}" -d -i 2000000000 client SR server SR
will_say doomed 'endpoints are connected'
signal STOP doomed
for i in 1 2 3; do start "side$i" dapltest -T T "${to[@]}" -i 50 -V -w $i client RW client SR server SR; done
passes P -i 10 RW
for i in 1 2 3; do ends "side$i" 0; done

passes Q
says client 'Quit_Cmd.server_name: 127.0.0.1'
sleep 0.3
never_says server DT_cs_Server
slay doomed
ends server 0
says server 'DT_cs_Server \(ofa-v2-shm\):  Exiting.'
[[ $(grep -c 'Transaction Test Finished' server.log) == 8 ]] || fail "8 transaction tests were good"

echo "# Clients that fall silent are dropped"
start server dapltest -T S -n $qualifier --timeout 3
start absent "$BUILD/test/tools/bad_client" $qualifier absent
run 0 "$BUILD/test/tools/bad_client" $qualifier silent
ends absent 0
will_say server 'Hello: DAT_TIMEOUT_EXPIRED'
will_say server 'connection request: DAT_TIMEOUT_EXPIRED'
passes Q
ends server 0

echo "# Limits"
run 0 dapltest -T L -m 6 -w 2
for what in 'IAs opened' {PZ,CNO,EVD,EP,RSP,PSP,LMR}'s created' 'recv buffers posted per EP'; do
	says client "^LimitTest: $what: 6$"
done
says client 'Largest LMR was|LMR of 0x40000000 bytes OK'
is_clean client
with_few_descriptors() { ulimit -n 40 && exec "$@"; }
run 0 with_few_descriptors dapltest -T L limit_psp
figures client 'PSPs created' 'n[1] > 0 && n[1] < 40'
never_says client PZs

echo "# Functional checks"
for feature in hwconn:4 endpoint:3 pz:3 mem:5 connmgt:2 queryinfo:18; do
	run 0 dapltest -T F -n $qualifier -f "${feature%:*}"
	[[ $(grep -c '^Result: PASS$' client.log) == "${feature#*:}" ]] || fail "the cases of $feature"
	is_clean client
done
run 0 dapltest -T F -f mem case1 case4
[[ $(grep -oE 'case: .' client.log | tr -dc 0-9) == 14 ]] || fail "only the cases named run"
