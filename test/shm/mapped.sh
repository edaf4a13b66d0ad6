# shellcheck shell=bash
# The conformance suite again, with mapped regions.
DAPL_SHM_MAP=1 exec bash "$SOURCE/test/conformance/shm.sh"
