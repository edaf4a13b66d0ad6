# shellcheck shell=bash
exec "$BUILD/test/net/fuzz_frames" "$SOURCE/test/net/corpus/frames"
