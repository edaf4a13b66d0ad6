# shellcheck shell=bash
# lab: timeout 900
# Time and memory for each object on the verbs providers, at 1,000 and at 10,000. One node does it all.
((NODE == 1)) || exit 0
for ia in cma scm ucm; do
	echo "$ia"
	datperf -P $ia scale
done
