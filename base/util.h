/* SPDX-License-Identifier: BSD-2-Clause */
/* Small things that every file uses. */
#ifndef DAPL_UTIL_H
#define DAPL_UTIL_H

#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include "base/compat.h"

#include <dat2/udat.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define DAPL_COLD __attribute__((cold, noinline))
#define DAPL_INLINE static inline __attribute__((always_inline))
/* On the definition of a function that link-time optimisation should inline into other files. */
#define DAPL_HOT inline __attribute__((always_inline))
#define DAPL_EXPORT __attribute__((visibility("default")))

/* Checked only in test builds (configure --enable-asserts): the library must not end a program. */
#ifdef DAPL_ASSERTS
#include <assert.h>
#define dapl_assert(condition) assert(condition)
#else
#define dapl_assert(condition) ((void)sizeof(!(condition)))
#endif

/* Loads and stores of an atomic that order nothing. */
#define dapl_peek(object) atomic_load_explicit(object, memory_order_relaxed)
#define dapl_poke(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define container_of(p, type, member) ((type *)(void *)((char *)(p)-offsetof(type, member)))
#define DAPL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define DAPL_MAX(a, b) ((a) > (b) ? (a) : (b))

#define DAT_ERROR(type, subtype) ((DAT_RETURN)(DAT_CLASS_ERROR | (type) | (subtype)))
#define DAPL_BAD_HANDLE(kind) DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_##kind)
#define DAPL_BAD_ARG(n) DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG##n)
#define DAPL_BAD_STATE(state) DAT_ERROR(DAT_INVALID_STATE, DAT_INVALID_STATE_##state)
#define DAPL_NO_MEMORY DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY)
#define DAPL_UNSUPPORTED DAT_ERROR(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE)

#define DAPL_US INT64_C(1000)
#define DAPL_MS INT64_C(1000000)
#define DAPL_SECOND INT64_C(1000000000)
#define DAPL_NEVER INT64_MAX

/* All times are nanoseconds on the monotonic clock. */
static inline int64_t dapl_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * DAPL_SECOND + now.tv_nsec;
}

static inline int64_t dapl_deadline(DAT_TIMEOUT timeout)
{
	return timeout == DAT_TIMEOUT_INFINITE ? DAPL_NEVER : dapl_now() + timeout * DAPL_US;
}

static inline struct timespec dapl_timespec(int64_t time)
{
	return (struct timespec){ .tv_sec = time / DAPL_SECOND, .tv_nsec = time % DAPL_SECOND };
}

/* DAT passes addresses as integers. */
static inline void *dapl_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* Whether [address, address + length) lies in [base, base + size), without overflow. */
static inline bool dapl_within(uint64_t address, uint64_t length, uint64_t base, uint64_t size)
{
	return address >= base && length <= size && address - base <= size - length;
}

/* As memcpy(), with no call for the few bytes of a short message. */
DAPL_INLINE void dapl_copy(unsigned char *to, const unsigned char *from, size_t size)
{
	if (size - 8 <= 8) {
		memcpy(to, from, 8);
		memcpy(to + size - 8, from + size - 8, 8);
	} else if (size - 16 <= 16) {
		memcpy(to, from, 16);
		memcpy(to + size - 16, from + size - 16, 16);
	} else if (size - 32 <= 32) {
		memcpy(to, from, 32);
		memcpy(to + size - 32, from + size - 32, 32);
	} else if (size) {
		memcpy(to, from, size);
	}
}

/* How a thread can be cancelled. */
struct dapl_cancel {
	int state, type;
};

/* The type matters too: glibc acts on a signal that is under way if the type is asynchronous. */
static inline struct dapl_cancel dapl_cancel_disable(void)
{
	struct dapl_cancel saved;

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &saved.type);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.state);
	return saved;
}

static inline void dapl_cancel_restore(struct dapl_cancel saved)
{
	pthread_setcancelstate(saved.state, NULL);
	pthread_setcanceltype(saved.type, NULL);
}

/* These are not cancellation points, as write() and read() are, so locks may be held. */
void dapl_eventfd_set(int fd);
bool dapl_eventfd_clear(int fd); /* whether it was set */

/*
 * Moves a new descriptor above 2, since a program that has closed its standard input may yet open
 * another. Returns the new number, or -1 if given that or if the move fails.
 */
int dapl_descriptor(int fd);

/*
 * Other libraries' descriptors cannot be moved. So around a call that makes some, placeholders take
 * whichever of 0 to 2 are closed. The first returns those, as bits, for the second.
 */
unsigned dapl_placeholders_open(void);
void dapl_placeholders_close(unsigned placeholders);
/* Does nothing to -1. It keeps errno, and is no cancellation point. */
void dapl_close(int fd);

/* As pthread_create(), for a thread on which the program's signals never land. */
int dapl_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Unpredictable enough to spread ports, keys and retries; not for secrets. */
uint32_t dapl_random(void);

/*
 * The return code for a failed system or library call, which is also logged. `resource` is the
 * subtype to use if `error`, an errno, means that something ran out.
 */
DAT_RETURN dapl_errno_status(int error, const char *call, DAT_RETURN_SUBTYPE resource);

/*
 * Returns `result`. If that is negative and errno says that `call` was denied or is missing, and no
 * other name is held, holds this one. dapl_errno_status() does the same, so this is for the calls
 * inside a step that has several.
 */
int dapl_note_denial(const char *call, int result);
#define DAPL_NOTED(call, ...) dapl_note_denial(#call, call(__VA_ARGS__))
/* Returns the name that is held, or NULL, and forgets it. */
const char *dapl_take_denial(void);

/* If locked memory is limited, warns once that `call` met `problem`, and returns true. */
bool dapl_name_pin_limit(const char *call, const char *problem);

#endif
