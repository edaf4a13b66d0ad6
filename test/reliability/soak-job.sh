# shellcheck shell=bash
# lab: timeout 3600
# The verbs half of scripts/soak. Each run needs one host, so the nodes share the work.
providers=(cma)
((NODE == 1)) || providers=(scm ucm)

status=0
for ia in "${providers[@]}"; do
	"$BUILD/test/reliability/soak" "$ia" "$SOAK_CYCLES" "$SOAK_CONNECTIONS" || status=1
done
exit $status
