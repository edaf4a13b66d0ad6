# shellcheck shell=bash
# lab: timeout 3600
# The verbs half of scripts/soak. Each run needs one host, so the nodes share the work.
providers=(cma scm)
((NODE == 1)) || providers=(ucm)
# ucm forgets an ended connection after DAPL_UCM_WAIT_TIME, and up to a quarter more.
declare -A linger=([cma]=0 [scm]=0 [ucm]=80)

status=0
for ia in "${providers[@]}"; do
	"$BUILD/test/reliability/soak" "$ia" "$SOAK_CYCLES" "$SOAK_CONNECTIONS" "${linger[$ia]}" || status=1
done
exit $status
