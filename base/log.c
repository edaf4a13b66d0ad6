/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <syslog.h>

atomic_uint dapl_log_mask = DAPL_LOG_ERROR | DAPL_LOG_WARN;
static atomic_uint log_destinations = DAPL_LOG_TO_STDERR;

void dapl_log_configure(unsigned mask, unsigned destinations)
{
	dapl_log_mask = mask;
	log_destinations = destinations;
}

void dapl_log_line(const char *format, ...)
{
	int saved = errno;
	char line[512];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);

	if (log_destinations & DAPL_LOG_TO_STDERR)
		fprintf(stderr, "dapl: %s\n", line);
	if (log_destinations & DAPL_LOG_TO_SYSLOG)
		syslog(LOG_USER | LOG_WARNING, "dapl: %s", line);
	errno = saved;
}
