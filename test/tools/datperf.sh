#!/bin/bash
# Every test of datperf runs, checks its data and reports. No figure is judged.
set -euo pipefail
export DAT_OVERRIDE=$SOURCE/test/conformance/dat.conf

# expect ROWS ARGUMENT...: a run gives these "test,bytes,count" rows, and ordered percentiles.
expect() {
	local wanted=$1 table rows
	shift
	table=$(timeout 100 datperf --csv "$@")
	rows=$(awk -F, 'NR > 1 && NF == 11 && $7 > 0 && $4 <= $5 && $5 <= $6 { print $1 "," $2 "," $3 }' <<<"$table" | xargs)
	[[ $rows == "$wanted" ]] || { printf 'datperf %s gave\n%s\n' "$*" "$table" >&2 && return 1; }
}

refused() {
	local status=0
	datperf "$@" &>/dev/null || status=$?
	((status == 2)) || { echo "datperf $* was not refused" >&2 && return 1; }
}

for ia in shm tcp; do
	for test in {send,write,read,immed}_{lat,bw}; do
		expect "$test,40000,20 $test,80000,20" -P "$ia" -n 20 -b 40000 -B 80000 "$test"
	done
	for test in {fadd,cswap}_{lat,bw} ud_lat; do
		[[ $test == ud_lat ]] && size=(-b 8) || size=()
		expect "$test,8,20" -P "$ia" -n 20 -w "${size[@]}" "$test"
	done
	for test in {send,write,ud}_lat; do
		expect "$test,8,20" -P "$ia" -n 20 -b 8 --overlap --yield "$test"
	done
	expect "send_bw,8,20" -P "$ia" -n 20 -b 8 -W 8 --burst send_bw
	expect "connect,,10" -P "$ia" -n 10 connect

	# A batch. Neither the count nor the window is a multiple of 16.
	lines=(
		{--srq,--split,--suppress,--cno,--sleeper}\ send_{lat,bw} "--srq immed_lat"
		{--split,"--suppress --target-polls"}\ {write_lat,write_bw,read_bw} "--drain write_lat"
		"--reaper send_bw" "--reaper --suppress -w read_bw" "--burst --suppress write_bw"
	)
	printf -- '-n 70 -W 24 -b 301 %s\r\n\n' "${lines[@]}" |
		expect "$(printf '%s,301,70\n' "${lines[@]##* }" | xargs)" -P "$ia" -
done

expect "ud_bw,100,20" -P shm -n 20 -b 100 ud_bw
expect "register,4096,10" -P shm -n 10 -b 4096 register
expect "memcpy,65536,10" -P shm -n 10 -b 65536 memcpy
expect "cacheline,8,10" -P shm -n 10 cacheline
expect "send_lat,1,10 send_lat_after_waits,1,10 send_lat_idle,1,10" \
	-P shm -n 10 -b 1 --after-waits 3 --idle 5 send_lat
printf '%s\n' "-n 10 -b 1 --idle 5 send_lat" "-n 10 cacheline" "-n 20 --target-polls fadd_bw" |
	expect "send_lat,1,10 send_lat_idle,1,10 cacheline,8,10 fadd_bw,8,20" -P tcp --idle-ia tcp -
expect "$(echo scale_{event,lmr,connection},,{5,50})" -P shm -n 50 scale

[[ $(datperf -P tcp -n 10 -b 8 memcpy) == *" adapter"$'\n'*" tcp" ]]
[[ $(DAT_ADAPTER=shm datperf -P tcp -n 10 -b 8 --csv memcpy) == *,shm ]]
[[ $(DAT_OVERRIDE=<(sed 's/^shm/a,b/' "$DAT_OVERRIDE") datperf -P a,b -n 10 -b 8 --csv memcpy) == *',"a,b"' ]]

qualifier=$((100000 + $$))
timeout 100 datperf -s -P shm -q $qualifier >/dev/null &
expect "send_bw,8,1000" -P shm -h 127.0.0.1 -q $qualifier -n 1000 -b 8 send_bw
wait $!

refused no_such_test
refused -s send_lat
refused -b 16 fadd_lat
refused -b 16 -B 8 send_lat
refused --idle 5 read_bw
refused -w --yield send_lat
refused --overlap read_lat
refused --burst send_lat
refused -s --yield
refused --srq read_bw
refused --srq --split send_bw
refused --suppress -W 8 send_bw
refused --suppress read_lat
refused --split -b 1 send_lat
refused -n 10 -
refused -P shm - <<<"-P tcp send_lat"
