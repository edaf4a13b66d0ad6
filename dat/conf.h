/* SPDX-License-Identifier: BSD-2-Clause */
/* The syntax of dat.conf. Nothing here touches a file or allocates. */
#ifndef DAT_CONF_H
#define DAT_CONF_H

#include "base/util.h"

/* One line of dat.conf, or one discovered adapter. */
struct datr_entry {
	const char *name;
	const char *library;
	const char *params;
	const char *fault; /* why the line is bad; then only `line` is valid */
	unsigned line;     /* 0 if discovered */
	uint32_t major, minor;
	bool thread_safe;
	bool disabled;  /* nondefault, or for the kernel: neither listed nor opened */
	bool alternate; /* an earlier entry has the same name, version and thread safety */
};

struct datr_conf_reader {
	char *next, *end;
	unsigned line;
};

/* The text is cut up in place, and needs room for one byte after its `size`. */
struct datr_conf_reader datr_conf_begin(char *text, size_t size);

/* Gives the next line that is more than a comment, or false. Strings point into the text. */
bool datr_conf_next(struct datr_conf_reader *reader, struct datr_entry *entry);

static inline bool datr_entry_usable(const struct datr_entry *entry)
{
	return !entry->fault && !entry->disabled;
}

#endif
