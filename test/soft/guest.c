/* SPDX-License-Identifier: BSD-2-Clause */
/* What the provider takes from its process, and whom it lets in. */
#include "particulars.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

LOCAL_TEST(libfabric_is_not_loaded_or_heeded)
{
	use_path(TCP);
	setenv("FI_PROVIDER", "psm2", 1);
	connect_pair(a, b);
	exchange(a, b, 100);
	REQUIRE(!dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD));
}

static unsigned long admitted;
static bool orphaned;

/* The provider calls these two in place of the C library's, so the kernel need not have Yama. */
int prctl(int option, ...)
{
	unsigned long values[4];
	va_list args;

	va_start(args, option);
	for (int i = 0; i < COUNT_OF(values); i++)
		values[i] = va_arg(args, unsigned long);
	va_end(args);
	if (option == PR_SET_PTRACER)
		admitted = values[0];
	return (int)syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
}

pid_t getppid(void)
{
	return orphaned ? 1 : (pid_t)syscall(SYS_getppid);
}

static unsigned long admitted_by(char *adapter)
{
	admitted = 0;
	ia_name = adapter;
	side_open(a);
	side_close(a);
	return admitted;
}

LOCAL_TEST(only_the_launcher_and_its_descendants_may_attach)
{
	EQUAL(admitted_by("shm"), getppid());
	EQUAL(admitted_by("shm-tcp"), getppid());
	EQUAL(admitted_by("tcp"), 0);
	orphaned = true;
	EQUAL(admitted_by("shm"), 0);
	orphaned = false;
	setenv("DAPL_SHM_CROSS_MEMORY", "0", 1);
	EQUAL(admitted_by("shm"), 0);
	setenv("DAPL_SHM_PTRACER", "1", 1);
	EQUAL(admitted_by("shm"), PR_SET_PTRACER_ANY);
}
