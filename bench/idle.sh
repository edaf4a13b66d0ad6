# shellcheck shell=bash
# lab: timeout 400
# A benchmark, so not among the jobs: test/lab/run build bench/idle.sh
# What 10,000 idle connections cost in probes. On Soft-RoCE the kernel's share is the device's work.
stem=$SHARE/idle role=server
((NODE == 1)) || { await "${stem}1.listening" && role=$SERVER; }
"$BUILD/test/verbs/idle" ucm "$role" 10000 45 "$stem$NODE" &
await "$stem$NODE.reported"
barrier reported
: >"$stem$NODE.over"
wait $!
