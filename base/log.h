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
	DAPL_LOG_UTIL = 0x20, /* devices, and failed system calls */
	DAPL_LOG_DTO = 0x80,  /* failed transfers */
};

/* Bits of DAPL_DBG_DEST. */
enum {
	DAPL_LOG_TO_STDERR = 1,
	DAPL_LOG_TO_SYSLOG = 2,
};

extern atomic_uint dapl_log_mask;

void dapl_log_configure(unsigned mask, unsigned destinations);

/* Writes one line. errno is kept, and %m works. */
void dapl_log_line(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

#define dapl_log(bits, ...)                                                                        \
	do {                                                                                       \
		if (unlikely(atomic_load_explicit(&dapl_log_mask, memory_order_relaxed) & (bits))) \
			dapl_log_line(__VA_ARGS__);                                                \
	} while (0)

#define dapl_warn_once(...)                                                                        \
	do {                                                                                       \
		static atomic_flag said_ = ATOMIC_FLAG_INIT;                                       \
		if (!atomic_flag_test_and_set(&said_))                                             \
			dapl_log(DAPL_LOG_WARN, __VA_ARGS__);                                      \
	} while (0)

#endif
