# shellcheck shell=bash
# shellcheck source=test/harness/model.bash
. "$SOURCE/test/harness/model.bash"

expect 0 soft/doorbell
for mutation in NO_ARMING_NUMBER LOOK_BEFORE_ARMING NO_LAST_LOOK NO_NOTICE SILENT_NOTICE FLAG_BEFORE_READ; do
	expect 1 soft/doorbell "-D$mutation"
done
expect 0 soft/revoke
for mutation in NO_SECOND_CHECK LATE_LENGTH NO_EMPTYING NO_WAIT NO_LOOK_AT_STATE; do
	expect 1 soft/revoke "-D$mutation"
done
