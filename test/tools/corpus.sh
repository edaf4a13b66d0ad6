#!/bin/bash
# Replays the fuzz targets' corpora.
set -eu
for target in record request arguments; do
	"$BUILD/test/tools/fuzz_$target" "$SOURCE/test/tools/corpus/$target"
done
