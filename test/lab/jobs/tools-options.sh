# shellcheck shell=bash
# What the tool cases leave out: dapltest's local tests and the examples on each verbs provider,
# and a few more options.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"

local_tests() {
	dapltest -T L -D "$1" -m 8 limit_{ia,pz,cno,evd,ep,rsp,psp,lmr,rpost}
	for feature in hwconn endpoint pz mem connmgt queryinfo; do dapltest -T F -D "$1" -f $feature; done
}

example() {
	local log=$SHARE/$1.$2
	if ((NODE == 1)); then
		"$BUILD/examples/$2" "$1" >"$log" &
		until [[ -s $log ]] || ! kill -0 $! 2>/dev/null; do nap; done
	fi
	barrier "$1.$2.listening"
	if ((NODE == 1)); then
		wait $!
		grep ': hello$' "$log"
	else
		"$BUILD/examples/$2" "$1" "$SERVER" hello
	fi
}

for ia in cma scm ucm; do
	if ((NODE == 1)); then local_tests $ia; fi
	example $ia rc
	example $ia ud
done

run_case ours/ours ours/ours cma dtest -w -u -b 512 -B 1500 -S 2000
run_case ours/ours ours/ours scm dapltest -T P -i 200 -m p RR 1000 3
run_case ours/ours ours/ours ucm dtestsrq -u -S 0 -c 4 -B 3 -b 100
matrix_verdict
