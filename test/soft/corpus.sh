# shellcheck shell=bash
set -eu
for name in frames hello rings; do
	"$BUILD/test/soft/fuzz_$name" "$SOURCE/test/soft/corpus/$name"
done
