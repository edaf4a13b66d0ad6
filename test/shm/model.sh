# shellcheck shell=bash
# shellcheck source=test/harness/model.bash
. "$SOURCE/test/harness/model.bash"

expect 0 shm/ring
for step in WAKE LAST_LOOK ARMING_NUMBER; do expect 1 shm/ring "-DNO_$step"; done
expect 0 shm/revoke
for mutation in NO_SECOND_CHECK NO_CANCEL LATE_EXTENT NO_DOORBELL NO_LAST_LOOK; do
	expect 1 shm/revoke "-D$mutation"
done
