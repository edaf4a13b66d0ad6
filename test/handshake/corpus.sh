#!/bin/bash
set -eu
for target in wire ucm; do
	"$BUILD/test/handshake/fuzz_$target" "$SOURCE/test/handshake/corpus/$target"
done
