/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <syslog.h>
#include <unistd.h>

enum {
	LINE_SIZE = 768,
	ORIGIN_SIZE = 128,
	FAULT_BURST = 10, /* lines in each FAULT_PERIOD */
};

#define FAULT_PERIOD (10 * DAPL_SECOND)

atomic_uint dapl_log_mask = DAPL_LOG_ERROR | DAPL_LOG_WARN;
static atomic_uint log_destinations = DAPL_LOG_TO_STDERR;

static _Atomic(int64_t) period_end;
static atomic_uint faults_in_period, faults_unlogged;

void dapl_log_configure(unsigned mask, unsigned destinations)
{
	dapl_log_mask = mask;
	log_destinations = destinations;
}

/* One write for each line, so that the lines of a job's processes do not mix. */
static void emit(const char *origin, const char *format, va_list args)
{
	struct dapl_cancel cancel = dapl_cancel_disable();
	int saved = errno;
	char line[LINE_SIZE];
	size_t length = snprintf(line, sizeof(line), "dapl: %s", origin);

	vsnprintf(line + length, sizeof(line) - length - 1, format, args);
	length = strlen(line);
	if (log_destinations & DAPL_LOG_TO_SYSLOG)
		syslog(LOG_USER | LOG_WARNING, "%s", line);
	line[length++] = '\n';
	if (log_destinations & DAPL_LOG_TO_STDERR)
		(void)!write(STDERR_FILENO, line, length);
	errno = saved;
	dapl_cancel_restore(cancel);
}

void dapl_log_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	emit("", format, args);
	va_end(args);
}

static void name_process(char *text, size_t size)
{
	struct utsname host = { 0 };

	uname(&host);
	snprintf(text, size, "%.*s[%d]: ", (int)strcspn(host.nodename, "."), host.nodename,
		 getpid());
}

void dapl_log_debug(const char *format, ...)
{
	char origin[ORIGIN_SIZE];
	struct timespec now;
	va_list args;

	/* Not localtime(), which may allocate and read files. */
	clock_gettime(CLOCK_REALTIME, &now);

	int seconds = (int)(now.tv_sec % (24 * 3600));
	size_t length = snprintf(origin, sizeof(origin), "%02d:%02d:%02d.%06dZ ", seconds / 3600,
				 seconds / 60 % 60, seconds % 60, (int)(now.tv_nsec / 1000));

	name_process(origin + length, sizeof(origin) - length);
	va_start(args, format);
	emit(origin, format, args);
	va_end(args);
}

static bool can_write(void)
{
	struct dapl_cancel cancel = dapl_cancel_disable();
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	int saved = errno;
	bool ready = !(log_destinations & DAPL_LOG_TO_STDERR) ||
		     (poll(&output, 1, 0) == 1 && output.revents == POLLOUT);

	errno = saved;
	dapl_cancel_restore(cancel);
	return ready;
}

__attribute__((destructor)) void dapl_log_summarise(void)
{
	char origin[ORIGIN_SIZE];

	if (!faults_unlogged || !can_write())
		return;
	name_process(origin, sizeof(origin));
	dapl_log_line("%s%u more faults were not shown", origin,
		      atomic_exchange(&faults_unlogged, 0));
}

void dapl_log_fault(const char *format, ...)
{
	char origin[ORIGIN_SIZE];
	int64_t now = dapl_now();
	int64_t end = period_end;
	va_list args;

	if (now >= end && atomic_compare_exchange_strong(&period_end, &end, now + FAULT_PERIOD)) {
		faults_in_period = 0;
		dapl_log_summarise();
	}

	unsigned number = ++faults_in_period;

	if (number > FAULT_BURST || !can_write()) {
		faults_unlogged++;
		return;
	}
	name_process(origin, sizeof(origin));
	va_start(args, format);
	emit(origin, format, args);
	va_end(args);
	if (number == FAULT_BURST && can_write())
		dapl_log_line("%sfurther faults in the next %d s will only be counted", origin,
			      (int)(FAULT_PERIOD / DAPL_SECOND));
}
