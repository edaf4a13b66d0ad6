# shellcheck shell=bash
# lab: timeout 900
# lab: extended
# The reliability suite on each verbs provider. The nodes share the work.
here=$BUILD/test/reliability
groups=(faults storms races)
((NODE == 1)) || groups=(exhaustion guest)
# A dead peer is then noticed in about 2 s.
export DAPL_ACK_TIMER=16

status=0
for ia in cma scm ucm; do
	traits=(--light --pins)
	[[ $ia != ucm ]] || traits+=(--probe)
	for group in "${groups[@]}"; do
		"$here/reliability" "${traits[@]}" "$ia" "$group" || status=1
		echo "$ia $group: done at $SECONDS s"
	done
	if ((NODE == 1)); then
		"$here/soak" "$ia" 10 10 || status=1
	else
		"$here/reload" "$BUILD/.libs/libdat2.so.2" "$ia" || status=1
	fi
done
exit $status
