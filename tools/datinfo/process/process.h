/* SPDX-License-Identifier: BSD-2-Clause */
/* datinfo --pid: asks a running process about its adapters. base/status.h gives the protocol. */
#ifndef TOOLS_DATINFO_PROCESS_PROCESS_H
#define TOOLS_DATINFO_PROCESS_PROCESS_H

#include "datinfo/datinfo.h"

/* What one open adapter said. */
struct answer {
	struct answer *next;
	char *text; /* whole lines; it may be empty */
	bool complete;
	struct tool_failure failure; /* why it is not complete */
};

/* fetch.c. Fails through tool_fail() if the process cannot be asked at all. */
struct answer *fetch_answers(pid_t pid);
void free_answers(struct answer *answers);

/* records.c */
enum {
	MAX_FIELDS = 128
};

/* One line of a report, with its values decoded. Fields past MAX_FIELDS are dropped. */
struct record {
	char line[8192];
	const char *type;
	size_t count;
	struct field {
		const char *key, *value;
	} fields[MAX_FIELDS];
};

/* Parses the line at *text and moves past it. Returns false at the end of the text. */
bool next_record(const char **text, struct record *record);
/* Null if the record has no such key. */
const char *record_value(const struct record *record, const char *key);

#endif
