/* SPDX-License-Identifier: BSD-2-Clause */
#include "require.h"

#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

char *ia_name;
uint32_t event_timeout = 20000 * MS;
void (*report_failure)(const char *message);
bool (*after_call)(const char *call, uint32_t ret);

static _Thread_local struct place reached = { "the start", 0 };

void note_place(struct place place)
{
	static _Thread_local const char *file;
	static _Thread_local bool in_fixture;

	if (place.file != file) {
		file = place.file;
		in_fixture = strstr(file, "/remote/") || strstr(file, "/harness/");
	}
	if (!in_fixture)
		reached = place;
}

void fail_at(struct place place, const char *format, ...)
{
	char message[1024];
	int used = snprintf(message, sizeof(message), "%s:%d (after %s:%d): ", basename(place.file),
			    place.line, basename(reached.file), reached.line);
	va_list args;

	va_start(args, format);
	vsnprintf(message + used, sizeof(message) - used, format, args);
	va_end(args);
	if (report_failure)
		report_failure(message);
	printf("process %d: %s\n", getpid(), message);
	fflush(stdout);
	abort();
}

void check_equal(struct place place, const char *what, int64_t got, int64_t wanted)
{
	if (got != wanted)
		fail_at(place, "%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64 " (%#" PRIx64 ")",
			what, got, got, wanted, wanted);
	note_place(place);
}

void check_return(struct place place, const char *call, uint32_t got, uint32_t wanted,
		  uint32_t mask, decode_fn *decode)
{
	if ((got & mask) != wanted) {
		const char *type = "";
		const char *subtype = "";

		decode(got, &type, &subtype);
		fail_at(place, "%s gave %#x (%s %s), not %#x", call, got, type, subtype, wanted);
	}
	note_place(place);
}

bool must_repeat(struct place place, const char *call, uint32_t got, decode_fn *decode)
{
	if (after_call && after_call(call, got))
		return true;
	check_return(place, call, got, 0, ~0U, decode);
	return false;
}

int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void keep_trying(struct place place, const char *condition, int64_t deadline)
{
	if (now_us() > deadline)
		fail_at(place, "never true: %s", condition);
	sched_yield();
}
