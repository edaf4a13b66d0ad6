/* SPDX-License-Identifier: BSD-2-Clause */
/* Any bytes as a dat.conf. An entry that is accepted must be fit to use. */
#include "dat/conf.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_sound(const struct datr_entry *entry)
{
	return *entry->name && strlen(entry->name) < DAT_NAME_MAX_LENGTH && *entry->library &&
	       !strpbrk(entry->name, "\r\n") && !strpbrk(entry->params, "\r\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = malloc(size + 1);
	unsigned last_line = 0;

	if (!text)
		return 0;
	memcpy(text, data, size);

	struct datr_conf_reader reader = datr_conf_begin(text, size);

	for (struct datr_entry entry; datr_conf_next(&reader, &entry); last_line = entry.line)
		if (entry.line <= last_line || entry.line > size ||
		    (!entry.fault && !is_sound(&entry)))
			abort();
	free(text);
	return 0;
}
