# shellcheck shell=bash
# lab: guests only
# scm and ucm with malformed messages, stalled and absent peers, bad settings and a change of
# address. Each node takes one provider.
if ((NODE == 1)); then ia=scm; else ia=ucm; fi
trap restore_address EXIT
"$BUILD/test/handshake/live" $ia
