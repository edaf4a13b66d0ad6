#!/bin/bash
# The four dtest programs. They share a fixed TCP port, so all their cases are here, in sequence.
# shellcheck source=test/tools/common.sh
. "$SOURCE/test/tools/common.sh"

serve() {
	start server "$@"
	will_say server 'waiting|ready on port'
}

both() {
	"$1" server "${@:2}"
	"$1" client "${@:2}"
}

# passes LINE TOOL ARGUMENT...
passes() {
	serve "${@:2}"
	run 0 "${@:2}" -h 127.0.0.1
	ends server 0
	both says "$1"
	both is_clean
}

# sweeps SIZES ARGUMENT...
sweeps() {
	passes "$passed" dtest "${@:2}"
	[[ $(grep -oE 'x [0-9]+' client.log | tr -d 'x\n') == " $1" ]] || fail "the sizes are not $1"
}

echo "# dtest"
passed='^[0-9]+: DAPL Test Complete. PASSED$'
passes "$passed" dtest -b 4096 -B 105 -c -t
[[ $(grep -c waiting server.log) == 1 ]] || fail "the server must say 'waiting' once"
both figures 'RDMA write (bi-direction)' \
	'n[4] == 210 && n[5] == 4096 && near(n[2], n[1] / 210) && near(n[6], 210 * 4096 / n[1])'
both figures 'Message PingPong' \
	'n[1] == 100 && n[2] == 4096 && near(n[4], n[3] / 200) && near(n[5], 4096 * 200 / n[3])'
for what in 'RDMA read' open close {PZ,LMR,EVD,CNO,EP}\ {create,free} connect TOTAL; do
	says client "$what: .*[0-9] usec"
done
passes "$passed" dtest -w -u -p -b 1 -B 3000 -S 5000
says client 'uni-direction.* 3000 x 1,'
never_says server direction
passes "$passed" dtest -w -b 300000 -B 7 -S 2 -v
passes "$passed" dtest -W -B 260
both figures 'RDMA write PingPong' 'n[1] == 260 && n[2] == 1 && near(n[4], n[3] / 520)'
sweeps '1 2 3 4 5 7 8 9 15 16' -D -a -b 12 -B 6
sweeps '15 16 17 31 32 33' -D -i 16 -b 40 -B 2
sweeps '1 2 3 3 4 4 5 4 5 6 5 6' -D -i 1 -b 6 -B 1

echo "# dtestx"
passes 'immed/atomic test PASSED' dtestx -p
for part in RDMA_WRITE_WITH_IMMEDIATE_DATA CMP_SWAP FETCH_ADD; do both says "$part test - PASSED"; done
both says DCNT_EP_
passes 'UD test PASSED' dtestx -U 20
passes 'UD test PASSED' dtestx -U 3 -m -b 56
run 0 dtestx -q
says client 'DAT_IB_UD=TRUE'

echo "# dtestcm"
passes 'DAPL Connection Test Complete' dtestcm -c 23 -b 5 -m -p 23000
both says 'ALL 23 CONNECTED'
figures client Connections: 'n[5] == 23 && near(n[2], 1000000 / n[1])'
passes 'DAPL Connection Test Complete' dtestcm -c 10 -u -w

echo "# dtestsrq"
passes 'DAPL RC SRQ Test Complete' dtestsrq -c 5 -B 7 -t 4 -b 10000
passes 'DAPL UD SRQ Test Complete' dtestsrq -u -c 5 -B 7
passes 'DAPL UD none SRQ Test Complete' dtestsrq -u -S 0 -c 3 -B 2 -b 12
run 1 dtestsrq -u -b 100000
says client 'above the .* bytes of a datagram'

echo "# A client may start first"
for line in 'dtest -w -b 64' 'dtestsrq -S 0 -c 2 -B 2' 'dtestsrq -u'; do
	read -ra words <<<"$line"
	start early "${words[@]}" -h 127.0.0.1
	sleep 0.1
	run 0 "${words[@]}"
	ends early 0
	is_clean early
done

echo "# The choice of IA"
{ entry broken libabsent.so && entry first && entry second; } >several.conf
chooses() {
	DAT_OVERRIDE=$work/${server_conf:-several.conf} serve dtestx -u ${1:+-P "$1"}
	DAT_OVERRIDE=$work/several.conf run 0 dtestx -u ${2:+-P "$2"} -h 127.0.0.1
	ends server 0
	says server "server on $3,"
	says client "client on $4,"
}
chooses '' '' first first
chooses second '' second second
chooses second first second first
server_conf=dat.conf chooses '' '' ofa-v2-shm first

echo "# Failures"
both_fail() {
	ends server 1
	both says Error
	both never_says 'PASSED|Test Complete.$'
}
serve dtest -b 64
run 1 dtest -b 128 -h 127.0.0.1
both_fail
says client 'Test Complete. FAILED'
cat server.log client.log >either.log
says either 'the peer runs with -b'

serve dtestsrq -b 64
run 1 dtestsrq -b 32 -h 127.0.0.1
both_fail
says server '32 bytes where 64 were due'
says client 'the connection ended'

serve dtest -w -u -b 64 -B 2
run 1 corrupting dtest -w -u -b 64 -B 2 -h 127.0.0.1
both_fail
says server 'RDMA write did not arrive'

start server corrupting dtest -D -b 64
run 1 dtest -D -b 64 -h 127.0.0.1
says client 'round 1 of 64 bytes came back changed'
both_fail

serve dtest -w -b 64 -B 2000000000
start client dtest -w -b 64 -B 2000000000 -h 127.0.0.1
will_say server CONNECTED
slay client
ends server 1
says server 'DAT_DTO_ERR_'

if command -v script >/dev/null; then
	echo "# Progress shows on a terminal, and only there"
	serve dtest -W -B 2000000000
	start client script -qfec 'dtest -W -B 2000000000 -h 127.0.0.1' /dev/null
	will_say client 'Rounds: [0-9]+ of 2000000000'
	slay server
	ends client 1
	says client "the peer's RDMA write: DAT_CONNECTION_EVENT_|DAT_DTO_ERR_"
	never_says server Rounds
fi

echo "# Every wait has a limit"
start lonely dtestsrq -p 23100 -h 127.0.0.1 --timeout 1
for test in -W -wu; do
	serve dtest $test -b 64 -B 2000000000 --timeout 1 -v
	start client dtest $test -b 64 -B 2000000000 -h 127.0.0.1
	will_say server 'RDMA writes|FAILED'
	signal STOP client
	ends server 1
	says server 'DAT_TIMEOUT_EXPIRED after 1 s'
	slay client
done
ends lonely 1
says lonely 'connecting.*: DAT_'

serve dtestcm --timeout 1
cat </dev/tcp/127.0.0.1/15828 >record
ends server 1
says server 'connection request: DAT_TIMEOUT_EXPIRED'
[[ $(wc -c <record) == 128 ]] || fail "a record has 128 bytes"
grep -zqxE '0000:00000000:00000000:(0100007f|7f000001):ofa-v2-shm' record || fail "the record is wrong"

serve dtestx
exec {channel}<>/dev/tcp/127.0.0.1/15828
printf '%128s' 'GET / HTTP/1.0' >&$channel
ends server 1
says server 'No valid data was received'
