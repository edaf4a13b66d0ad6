# shellcheck shell=bash
# lab: timeout 900
# The conformance suite on each verbs provider. It needs one host, so the nodes share the work.
providers=(cma ucm)
((NODE == 1)) || providers=(scm)
# On a real device both nodes are one host, where their qualifiers could collide.
if ((NODE == 2)) && [[ $PEER == "$ADDRESS2" ]]; then await "$SHARE/status1"; fi

status=0
for ia in "${providers[@]}"; do
	"$BUILD/test/conformance/conformance" --light "$ia" || status=1
done
exit $status
