/* SPDX-License-Identifier: BSD-2-Clause */
/* The lines of a report. They come from another process, so any bytes must be handled. */
#include "process.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Replaces each %XX in place. */
static void decode(char *value)
{
	char *out = value;

	for (const char *in = value; *in; in++) {
		if (in[0] == '%' && isxdigit((unsigned char)in[1]) &&
		    isxdigit((unsigned char)in[2])) {
			*out++ = (char)strtoul((char[]){ in[1], in[2], '\0' }, NULL, 16);
			in += 2;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
}

const char *record_value(const struct record *record, const char *key)
{
	for (size_t i = 0; i < record->count; i++)
		if (strcmp(record->fields[i].key, key) == 0)
			return record->fields[i].value;
	return NULL;
}

unsigned long long record_number(const struct record *record, const char *key)
{
	const char *value = record_value(record, key);

	return value ? strtoull(value, NULL, 10) : 0;
}

bool next_record(const char **text, struct record *record)
{
	size_t length = strcspn(*text, "\n");
	char *rest = record->line;

	if (!**text)
		return false;
	snprintf(record->line, sizeof(record->line), "%.*s", (int)MIN(length, sizeof(record->line)),
		 *text);
	*text += length + ((*text)[length] == '\n');

	record->type = strsep(&rest, " ");
	record->count = 0;
	while (rest && record->count < MAX_FIELDS) {
		char *value = strsep(&rest, " ");
		const char *key = strsep(&value, "=");

		if (!value || record_value(record, key))
			continue;
		decode(value);
		record->fields[record->count++] = (struct field){ key, value };
	}
	return true;
}
