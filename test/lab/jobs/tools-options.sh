# shellcheck shell=bash
# What the tool cases leave out: dapltest's local tests and the examples on each verbs provider,
# and a few more options.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"

local_tests() {
	dapltest -T L -D "$1" -m 8 limit_{ia,pz,cno,evd,ep,rsp,psp,lmr,rpost}
	for feature in hwconn endpoint pz mem connmgt queryinfo; do dapltest -T F -D "$1" -f $feature; done
}

for ia in cma scm ucm; do
	if ((NODE == 1)); then local_tests $ia; fi
	run_example $ia rc
	run_example $ia ud
done

run_case ours/ours ours/ours cma dtest -w -u -b 512 -B 1500 -S 2000
run_case ours/ours ours/ours scm dapltest -T P -i 200 -m p RR 1000 3
run_case ours/ours ours/ours ucm dtestsrq -u -S 0 -c 4 -B 3 -b 100
matrix_verdict
