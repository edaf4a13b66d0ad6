# shellcheck shell=bash
# lab: timeout 1800
# The conformance suite between two processes, on each verbs provider. It takes too long for CI:
#
#   test/lab/run build test/conformance/two-processes-job.sh
providers=(cma ucm)
((NODE == 1)) || providers=(scm)
# On a real device both nodes are one host, where their qualifiers could collide.
if ((NODE == 2)) && [[ $PEER == "$ADDRESS2" ]]; then await "$SHARE/status1"; fi

status=0
for ia in "${providers[@]}"; do
	"$BUILD/test/conformance/conformance" --light --two-processes "$ia" || status=1
done
exit $status
