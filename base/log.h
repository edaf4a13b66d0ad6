/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages go to standard error or syslog, never to standard output. Errors and warnings are on by
 * default, so they are only for faults that a return code cannot explain.
 */
#ifndef DAPL_LOG_H
#define DAPL_LOG_H

#include "base/util.h"

/* Bits of DAPL_DBG_TYPE. */
enum {
	DAPL_LOG_ERROR = 0x01,
	DAPL_LOG_WARN = 0x02,
	DAPL_LOG_EVD = 0x04,
	DAPL_LOG_CM = 0x08,
	DAPL_LOG_EP = 0x10,
	DAPL_LOG_UTIL = 0x20,             /* devices, and failed system calls */
	DAPL_LOG_DTO = 0x80,              /* failed transfers */
	DAPL_LOG_COUNTERS = 0x1000,       /* of each endpoint, EVD and adapter, as it is freed */
	DAPL_LOG_VERSION = 0x1000000,     /* at each open */
	DAPL_LOG_IA_COUNTERS = 0x2040000, /* either bit: of the adapter alone */
};

/* Bits of DAPL_DBG_DEST. */
enum {
	DAPL_LOG_TO_STDERR = 1,
	DAPL_LOG_TO_SYSLOG = 2,
};

extern atomic_uint dapl_log_mask;

void dapl_log_configure(unsigned mask, unsigned destinations);

/* Each of these writes one line. errno is kept, and %m works. */
void dapl_log_line(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
/* With the time, the host and the process first. */
void dapl_log_debug(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

/*
 * For faults that can come in storms, and under a lock. The line names the host and the process.
 * It is only counted if many came just before it, or if standard error would block.
 */
void dapl_log_fault(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
/* Says how many such lines were only counted, if any were. */
void dapl_log_summarise(void);

static inline bool dapl_log_enabled(unsigned bits)
{
	return unlikely(atomic_load_explicit(&dapl_log_mask, memory_order_relaxed) & bits);
}

#define dapl_log(bits, ...)                                                                        \
	do {                                                                                       \
		if (dapl_log_enabled(bits))                                                        \
			((bits) & (DAPL_LOG_ERROR | DAPL_LOG_WARN) ? dapl_log_line                 \
								   : dapl_log_debug)(__VA_ARGS__); \
	} while (0)

#define dapl_warn_once(...)                                                                        \
	do {                                                                                       \
		static atomic_flag said_ = ATOMIC_FLAG_INIT;                                       \
		if (!atomic_flag_test_and_set(&said_))                                             \
			dapl_log(DAPL_LOG_WARN, __VA_ARGS__);                                      \
	} while (0)

#endif
