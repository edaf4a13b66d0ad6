# shellcheck shell=bash
exec "$BUILD/test/ofi/fuzz_frames" "$SOURCE/test/ofi/corpus/frames"
