/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/util.h"

#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

void dapl_eventfd_set(int fd)
{
	uint64_t one = 1;

	syscall(SYS_write, fd, &one, sizeof(one));
}

bool dapl_eventfd_clear(int fd)
{
	uint64_t count;

	return syscall(SYS_read, fd, &count, sizeof(count)) > 0;
}

void dapl_close(int fd)
{
	int error = errno;
	struct dapl_cancel cancel = dapl_cancel_disable();

	/* Through the C library, so that a sanitizer learns that the number is free. */
	if (fd >= 0)
		close(fd);
	dapl_cancel_restore(cancel);
	errno = error;
}

int dapl_descriptor(int fd)
{
	if (fd < 0 || fd > STDERR_FILENO)
		return fd;

	int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	dapl_close(fd);
	return moved;
}

unsigned dapl_placeholders_open(void)
{
	struct dapl_cancel cancel = dapl_cancel_disable();
	unsigned placeholders = 0;
	int fd;

	/* Reading or writing one fails, as if it were still closed. */
	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		placeholders |= 1U << fd;
	dapl_close(fd);
	dapl_cancel_restore(cancel);
	return placeholders;
}

void dapl_placeholders_close(unsigned placeholders)
{
	for (; placeholders; placeholders &= placeholders - 1)
		dapl_close(__builtin_ctz(placeholders));
}

int dapl_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all;
	sigset_t saved;
	int error = EINVAL;

	pthread_attr_init(&attributes);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	/*
	 * The default size is 'ulimit -s', which jobs set to anything. The program's thread-local
	 * variables are taken out of the stack, and EINVAL says that they do not fit.
	 */
	for (size_t size = (size_t)8 << 20; size && error == EINVAL; size *= 2) {
		pthread_attr_setstacksize(&attributes, size);
		error = pthread_create(thread, &attributes, run, argument);
	}
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_attr_destroy(&attributes);
	/* This is also how a stack that cannot be mapped is reported. */
	if (error == EAGAIN)
		dapl_warn_once(
			"cannot start a thread: raise the limit on processes with 'ulimit -u' "
			"or on address space with 'ulimit -v'");
	return error;
}

uint32_t dapl_random(void)
{
	/* The clock stands in while the kernel's pool is still empty. */
	uint32_t value = (uint32_t)dapl_now();

	(void)!getrandom(&value, sizeof(value), GRND_NONBLOCK);
	return value;
}

/* A batch system's limit is the likeliest reason why memory or a thread cannot be had. */
static void name_memory_limit(const char *call)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
		dapl_warn_once("%s: out of memory, with the address space limited to %" PRIu64
			       " KiB; raise the limit with 'ulimit -v'",
			       call, (uint64_t)limit.rlim_cur / 1024);
}

bool dapl_name_pin_limit(const char *call, const char *problem)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return false;
	dapl_warn_once("%s: %s; RLIMIT_MEMLOCK allows %" PRIu64
		       " bytes in all; raise it with 'ulimit -l'",
		       call, problem, (uint64_t)limit.rlim_cur);
	return true;
}

/* Not thread-local: in a loaded library that allocates, and aborts if it cannot. */
static _Atomic(const char *) denied_call;

int dapl_note_denial(const char *call, int result)
{
	const char *none = NULL;

	if (result < 0 &&
	    (errno == EPERM || errno == EACCES || errno == ENOSYS || errno == EOPNOTSUPP))
		atomic_compare_exchange_strong(&denied_call, &none, call);
	return result;
}

const char *dapl_take_denial(void)
{
	return atomic_exchange(&denied_call, NULL);
}

DAT_RETURN dapl_errno_status(int error, const char *call, DAT_RETURN_SUBTYPE resource)
{
	errno = error;
	dapl_note_denial(call, -1);
	dapl_log(DAPL_LOG_UTIL, "%s: %m", call);

	switch (error) {
	case EMFILE:
	case ENFILE:
		dapl_warn_once("%s: out of file descriptors; raise the limit with 'ulimit -n'",
			       call);
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, resource);
	case EFBIG:
		dapl_warn_once("%s: the file size limit is too low; raise it with 'ulimit -f'",
			       call);
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, resource);
	case ENOMEM:
		name_memory_limit(call);
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, resource);
	case ENOBUFS:
	case ENOSPC:
	case EAGAIN:
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, resource);
	case ENODEV:
	case ENXIO:
	case ENOENT:
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
	case EACCES:
	case EPERM:
		return DAT_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_NO_SUBTYPE);
	case EINVAL:
	case EFAULT:
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
	case EBUSY:
		return DAT_ERROR(DAT_INVALID_STATE, DAT_NO_SUBTYPE);
	case EADDRINUSE:
		/* Bare, because programs compare it with ==. */
		return DAT_CONN_QUAL_IN_USE;
	case EADDRNOTAVAIL:
	case ENETDOWN:
	case ENETUNREACH:
	case EHOSTUNREACH:
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	case EAFNOSUPPORT:
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	case EOPNOTSUPP:
	case ENOSYS:
		return DAPL_UNSUPPORTED;
	default:
		dapl_warn_once("%s: %m", call);
		return DAT_ERROR(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE);
	}
}
