# shellcheck shell=bash
# The control path on rdma-core's real drivers above a mock kernel. With an argument, rdma-core is
# the one installed under that prefix, and otherwise the system's.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
configuration=${1:-}/etc/libibverbs.d
[[ ${1:-} ]] && export LD_LIBRARY_PATH=$1/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

export DAT_OVERRIDE=$scratch/dat.conf DAPL_SCM_NETDEV=lo
cat >"$DAT_OVERRIDE" <<EOF
cma u2.0 nonthreadsafe default $BUILD/.libs/libdaplofa.so.2 dapl.2.0 "lo 0" ""
scm u2.0 nonthreadsafe default $BUILD/.libs/libdaploscm.so.2 dapl.2.0 "mock0 1" ""
EOF

if [[ ! -e $configuration/mlx5.driver ]]; then
	echo "no drivers are listed in $configuration"
	exit 77
fi
status=0
for case in mlx5 mlx4 bnxt_re irdma efa general; do
	if [[ $case != general && ! -e $configuration/$case.driver ]]; then
		echo "this rdma-core has no $case"
		continue
	fi
	echo "$case"
	CK_RUN_CASE=$case "$BUILD/test/verbs/drivers" "$scratch" || status=1
done
exit $status
