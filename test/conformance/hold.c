/* SPDX-License-Identifier: BSD-2-Clause */
#include "hold.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum {
	NS_PER_SECOND = 1000000000,
	SLOWDOWN = 100000, /* a millisecond outlasts event_timeout */
	SPINNING = 1000,   /* reads of the clock */
};

static int faults = -1;

struct buffer *make_trap_buffer(struct side *side, size_t size)
{
	if (!is_software_adapter())
		skip("the device makes the copy, from pinned pages");
	if (faults < 0) {
		faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
		if (faults < 0)
			skip("this user may not call userfaultfd");
		EQUAL(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }), 0);
	}

	struct buffer *buffer = make_buffer(side, size + getpagesize(), EVERY_RIGHT);

	buffer->bytes += -(uintptr_t)buffer->bytes % getpagesize();
	buffer->size = size;
	memset(buffer->bytes, 1, size);
	return buffer;
}

static struct uffdio_range page_at(const struct buffer *buffer, size_t offset)
{
	return (struct uffdio_range){ (uintptr_t)buffer->bytes + offset - offset % getpagesize(),
				      getpagesize() };
}

void set_trap(const struct buffer *buffer, size_t offset)
{
	struct uffdio_register trap = { .range = page_at(buffer, offset),
					.mode = UFFDIO_REGISTER_MODE_MISSING };

	EQUAL(ioctl(faults, UFFDIO_REGISTER, &trap), 0);
	EQUAL(madvise(buffer->bytes + offset - offset % getpagesize(), 1, MADV_DONTNEED), 0);
}

size_t await_trap(const struct buffer *buffer)
{
	struct uffd_msg message;

	do
		REQUIRE(readable(faults, event_timeout));
	while (read(faults, &message, sizeof(message)) != sizeof(message));
	return message.arg.pagefault.address - (uintptr_t)buffer->bytes;
}

void release_trap(const struct buffer *buffer, size_t offset)
{
	struct uffdio_range page = page_at(buffer, offset);

	EQUAL(ioctl(faults, UFFDIO_UNREGISTER, &page), 0);
}

static _Thread_local struct errand *own_errand;

/* The libraries call this in place of the C library's. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	static __typeof__(clock_gettime) *_Atomic real;
	struct errand *errand = own_errand;

	if (!real)
		real = dlsym(RTLD_NEXT, "clock_gettime");

	int result = real(clock, time);

	if (!errand || errand->hurried || clock != CLOCK_MONOTONIC)
		return result;

	int64_t ns = time->tv_sec * NS_PER_SECOND + time->tv_nsec;

	ns = errand->start_ns + (ns - errand->start_ns) / SLOWDOWN;
	*time = (struct timespec){ ns / NS_PER_SECOND, ns % NS_PER_SECOND };
	errand->clock_reads++;
	return result;
}

static void *do_errand(void *argument)
{
	struct errand *errand = argument;

	errand->start_ns = now_us() * 1000;
	errand->id = (pid_t)syscall(SYS_gettid);
	own_errand = errand;
	errand->function();
	own_errand = NULL;
	errand->done = true;
	return NULL;
}

void start_errand(struct errand *errand, void (*function)(void))
{
	*errand = (struct errand){ .function = function };
	EQUAL(pthread_create(&errand->thread, NULL, do_errand, errand), 0);
}

bool errand_has_settled(const struct errand *errand)
{
	return errand->done || errand->clock_reads > SPINNING ||
	       (errand->id && thread_sleeps(errand->id));
}

void finish_errand(struct errand *errand)
{
	EVENTUALLY(errand->done);
	EQUAL(pthread_join(errand->thread, NULL), 0);
}

void run_errand(void (*function)(void))
{
	struct errand errand;

	start_errand(&errand, function);
	finish_errand(&errand);
}
