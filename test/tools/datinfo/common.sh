# shellcheck shell=bash
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
cd "$work" || exit
export DAT_OVERRIDE=$work/dat.conf

# exits STATUS ARGUMENT... runs datinfo, and leaves what it printed in $out and $err.
exits() {
	local expected=$1 status=0
	shift
	out=$(${WRAPPER:-} datinfo "$@" 2>errors) || status=$?
	err=$(<errors)
	same "status of datinfo $* ($out$err)" "$status" "$expected"
}

# diagnoses NAME CODE CAUSE [OPTION...] checks the first finding for that name.
diagnoses() {
	local status=1
	[[ $2 != ok ]] || status=0
	exits "$status" --json "$1" "${@:4}"
	like "$1" "$out" "\"status\": \"$2\",[[:space:]]+\"cause\": [^"$'\n'"]*$3"
	[[ $2 == ok ]] || like "the remedy for $1" "$out" '"remedy": "[a-z]'
}

# holds CONDITION [ARGUMENT] checks a Python expression in d, which is the JSON in $out.
holds() {
	python3 -c "import json, sys; d = json.loads(sys.stdin.buffer.read().decode()); assert ($1), d" "${@:2}" <<<"$out"
}
