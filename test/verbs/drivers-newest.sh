# shellcheck shell=bash
# The tests of drivers.sh on a second rdma-core, such as conda-forge's newest:
#   micromamba create -p ~/.cache/dapl-ng/rdma-core -c conda-forge rdma-core
# RDMA_CORE_PREFIX names another place. Skipped if there is none.
exec bash "$SOURCE/test/verbs/drivers.sh" "${RDMA_CORE_PREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/dapl-ng/rdma-core}"
