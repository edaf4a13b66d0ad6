/* SPDX-License-Identifier: BSD-2-Clause */
/* Command lines, from a table that also gives --help. A bad option is refused by name. */
#ifndef TOOLS_SUPPORT_OPTIONS_H
#define TOOLS_SUPPORT_OPTIONS_H

#include "support/tool.h"

enum {
	/* The exit status of the dtest programs after a bad command line. */
	TOOL_USAGE_STATUS = 244,
	/* Keys from here up have only a long name. */
	TOOL_LONG_ONLY = 256,
	TOOL_TIMEOUT_KEY = 1000,
};

/* At most one of flag, number and text is set. A table ends with a zero key. */
struct tool_option {
	int key;
	const char *argument;
	const char *help;
	bool *flag;
	long *number;
	long min, max;
	const char **text;
	const char *long_name;
	/* Set by tool_parse(): the option's place among those given, from 1. */
	long place;
};

#define TOOL_TIMEOUT_OPTION                                                                        \
	{                                                                                          \
		TOOL_TIMEOUT_KEY, "SECONDS", "how long a peer may keep this end waiting (100)",    \
			.number = &tool_timeout, .min = 1, .max = TOOL_MAX_TIMEOUT,                \
			.long_name = "timeout"                                                     \
	}

struct tool_syntax {
	/* What --help prints before and after the options. The second may be null. */
	const char *synopsis;
	const char *epilogue;
	struct tool_option *options;
	bool takes_operands;
	int refusal_status;
};

/* Also makes standard output line-buffered. Returns the index of the first operand. */
int tool_parse(const struct tool_syntax *syntax, int argc, char **argv);
void tool_help(const struct tool_syntax *syntax);
_Noreturn void tool_version(void);

/* These refer to the syntax last parsed. A refusal ends the process. */
int tool_given(int key);
_Noreturn void tool_refuse(const char *format, ...) TOOL_PRINTF(1);
/* Refuses `key` together with any of the `others`. */
void tool_exclude(int key, const char *others);
/* Decimal, or hexadecimal after 0x. */
long tool_number(const char *what, const char *text, long min, long max);

#endif
