/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the C library and the kernel headers of older distributions lack, back to glibc 2.17 and
 * Linux 3.10 (RHEL 7). Include this, and use the usual names. A system call that the running kernel
 * does not have fails with ENOSYS.
 */
#ifndef DAPL_COMPAT_H
#define DAPL_COMPAT_H

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __GLIBC__
#define DAPL_GLIBC_BEFORE(minor) (__GLIBC__ == 2 && __GLIBC_MINOR__ < (minor))
#else
#define DAPL_GLIBC_BEFORE(minor) 0
#endif

#if DAPL_GLIBC_BEFORE(25)
#define GRND_NONBLOCK 1

static inline ssize_t getrandom(void *buffer, size_t size, unsigned flags)
{
	return syscall(__NR_getrandom, buffer, size, flags);
}
#else
#include <sys/random.h>
#endif

#if DAPL_GLIBC_BEFORE(26)
static inline void *reallocarray(void *old, size_t count, size_t size)
{
	if (size && count > SIZE_MAX / size) {
		errno = ENOMEM;
		return NULL;
	}
	return realloc(old, count * size);
}
#endif

#if DAPL_GLIBC_BEFORE(27)
#define MFD_CLOEXEC 1U
#define MFD_ALLOW_SEALING 2U

static inline int memfd_create(const char *name, unsigned flags)
{
	return (int)syscall(__NR_memfd_create, name, flags);
}
#endif

#if DAPL_GLIBC_BEFORE(30)
static inline pid_t gettid(void)
{
	return (pid_t)syscall(SYS_gettid);
}
#endif

#ifndef F_ADD_SEALS
#define F_ADD_SEALS 1033
#define F_GET_SEALS 1034
#define F_SEAL_SEAL 1
#define F_SEAL_SHRINK 2
#define F_SEAL_GROW 4
#define F_SEAL_WRITE 8
#endif

/* Kernels that do not know these refuse them with EINVAL or ENOPROTOOPT. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif
#ifndef IP_BIND_ADDRESS_NO_PORT
#define IP_BIND_ADDRESS_NO_PORT 24
#endif

#endif
