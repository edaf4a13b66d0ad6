# shellcheck shell=bash
exec "$BUILD/test/shm/fuzz_slots" "$SOURCE/test/shm/corpus/slots"
