# shellcheck shell=bash
# lab: guests only
# With IPv6 off the first GID leads nowhere, so scm and ucm must choose a better one.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
switch=/proc/sys/net/ipv6/conf/$NETDEV/disable_ipv6
echo 1 >"$switch"
trap 'echo 0 >"$switch"' EXIT
barrier off
for ia in scm ucm; do
	run_case ours/ours ours/ours $ia dtest -b 4096 -B 10
	run_case ours/ours ours/ours $ia dtestx -u
done
matrix_verdict
