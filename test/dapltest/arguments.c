/* SPDX-License-Identifier: BSD-2-Clause */
#include "dapltest/arguments.h"

#include <string.h>

#define BLANKS " \t\r\n\f\v"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *split_arguments(char *text, size_t size, char **words, int *count)
{
	char *rest;

	if (size > MAX_ARGUMENT_FILE)
		return "larger than 65536 bytes";
	if (memchr(text, 0, size))
		return "holds NUL bytes; save it as UTF-8, not UTF-16";
	text[size] = 0;
	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);

	for (char *comment = text; (comment = strchr(comment, '#'));)
		memset(comment, ' ', strcspn(comment, "\r\n"));

	*count = 0;
	for (char *word = strtok_r(text, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest))
		/* Ignore the backslash that continues a line, so that commands can be pasted in. */
		if (strcmp(word, "\\") != 0)
			words[(*count)++] = word;
	words[*count] = NULL;
	return *count ? NULL : "holds no arguments";
}
