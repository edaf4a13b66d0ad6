# shellcheck shell=bash
# lab: guests only
# scm and ucm with malformed messages, stalled and absent peers, and bad settings. One on each node.
if ((NODE == 1)); then ia=scm; else ia=ucm; fi
"$BUILD/test/handshake/live" $ia
