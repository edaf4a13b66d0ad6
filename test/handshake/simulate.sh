#!/bin/bash
# Small jobs on ucm's state machine. Odd seeds address by LID, even ones by GID.
set -eu
for seed in 1 2 3 4; do
	"$BUILD/test/handshake/simulate" to-one 512 $seed
	"$BUILD/test/handshake/simulate" all-to-all 48 $seed
done
