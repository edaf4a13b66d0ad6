#!/bin/bash
# Bad command lines are refused by name, with the status that scripts know.
# shellcheck source=test/tools/common.sh
. "$SOURCE/test/tools/common.sh"

for tool in dtest dtestx dtestcm dtestsrq dapltest; do
	run 0 $tool --help
	says client "^Usage: $tool"
done
for tool in dtest dtestx dtestcm dtestsrq dapltest datinfo datperf; do
	run 0 $tool --version
	says client "^$tool \(dapl-ng\) $(sed -n 's/^VERSION = //p' "$BUILD/Makefile")$"
done
run 0 dapltest -T P --help
says client '-p DEPTH'
run 244 dtest -U
says client 'validate data'

while IFS='|' read -r line message; do
	read -ra words <<<"$line"
	run "$([[ $line == dapltest* ]] && echo 1 || echo 244)" "${words[@]}"
	says client "$message"
done <<'END'
dtest -z|unknown option -z
dtest --bogus|unknown option --bogus
dtest -b|-b needs a value
dtest -b 4k|-b takes a number from 1 to 1073741824, not '4k'
dtest -b 0|-b takes a number
dtest -B 99999999999999999999|-B takes a number
dtest --timeout 0|--timeout takes a number
dtest node1|stray argument 'node1'
dtest -s -h 127.0.0.1|-s and -h contradict
dtest -p -c|-p and -c contradict
dtest -w -D|-w and -D contradict
dtest -a|-a needs -W
dtest -W -i 9 -b 8|-i is larger than -b
dtestx -c|-c needs -h
dtestx -m|-m needs -u
dtestx -U 1001|-U takes a number
dtestx -u -b 55|-b must be at least 56
dtestcm -c -1|-c takes a number
dtestsrq -c 101|-c takes a number
dtestsrq -S 2|-S takes a number
dtestsrq -q 5|-q and -l go together
dapltest -s 127.0.0.1 -T Q|-T TYPE must come first
dapltest -T|-T .* is missing
dapltest -T X|-T must be .*not 'X'
dapltest -T S -T Q|-T is given twice
dapltest -T S -i 5|unknown option -i
dapltest -T Q|-T Q needs -s HOST
dapltest -T Q -s 127.0.0.1 -R XX|-R must be
dapltest -T T -s 127.0.0.1|the side .* is missing
dapltest -T T -s 127.0.0.1 client SR|needs a server SR
dapltest -T T -s 127.0.0.1 client XX|the operation must be
dapltest -T T -s 127.0.0.1 client SR -5 server SR|the segment size takes a number
dapltest -T T -s 127.0.0.1 client SR 1073741824 2 server SR|at most 1073741824 bytes
dapltest -T T -s 127.0.0.1 client SR -f server SR|-f goes on a client SR
dapltest -T T -s 127.0.0.1 server SR -f client SR -f|-f goes on a client SR
dapltest -T T -s 127.0.0.1 client SR server SR -V|-V must come before
dapltest -T T -s 127.0.0.1 -t 100 -w 100 client SR server SR|-t times -w
dapltest -T P -s 127.0.0.1 SR|the operation must be
dapltest -T P -s 127.0.0.1 -m x RW|-m must be
dapltest -T P -s 127.0.0.1 RW 1 1 RR|stray argument 'RR'
dapltest -T L limit_x|unknown limit 'limit_x'
dapltest -T F|needs -f FEATURE
dapltest -T F -f x|-f names no feature
dapltest -T F -f pz case3|case takes a number from 0 to 2
dapltest -f|-f takes one file
dapltest -f absent|absent: No such file
dapltest -f .|Is a directory
dapltest -f /dev/zero|larger than 65536 bytes
dapltest -f /dev/null|holds no arguments
END

read -ra pairs <<<"$(printf 'client SR server SR %.0s' {1..49})"
run 1 dapltest -T T -s 127.0.0.1 -V "${pairs[@]}"
says client 'at most 97 operations'

printf '\xff\xfe-\0T\0 \0S\0' >wide
run 1 dapltest -f wide
says client 'not UTF-16'

# An IA that does not open is a failure, never a pass.
for line in 'dtest -P' 'dtestx -P' 'dtestx -q -P' 'dtestcm -P' 'dtestsrq -P' 'dapltest -T S -D' \
	'dapltest -T L -D' 'dapltest -T F -f pz -D'; do
	read -ra words <<<"$line"
	run 1 "${words[@]}" absent
	says client 'absent.*DAT_PROVIDER_NOT_FOUND'
	never_says client 'PASS'
done
DAT_OVERRIDE=/dev/null run 1 dtest
says client 'no IA opens'
