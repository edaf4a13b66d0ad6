# shellcheck shell=bash
# lab: guests only
# Early replies, dead and stopped peers, and forks. Each part needs one host.
status=0
if ((NODE == 1)); then
	"$BUILD/test/verbs/peers" ucm || status=1
	trap 'echo 0 >/proc/sys/vm/nr_hugepages' EXIT
	echo 2 >/proc/sys/vm/nr_hugepages
	for ia in cma ucm; do "$BUILD/test/verbs/fork" $ia || status=1; done
else
	for ia in cma scm; do "$BUILD/test/verbs/peers" $ia || status=1; done
fi
exit $status
