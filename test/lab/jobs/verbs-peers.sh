# shellcheck shell=bash
# lab: guests only
# Early replies, and peers that die or stop. Each part needs one host.
status=0
if ((NODE == 1)); then
	"$BUILD/test/verbs/peers" ucm || status=1
else
	for ia in cma scm; do "$BUILD/test/verbs/peers" $ia || status=1; done
fi
exit $status
