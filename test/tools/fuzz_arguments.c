/* SPDX-License-Identifier: BSD-2-Clause */
/* The words of a dapltest argument file fit their array, and hold no blank or comment. */
#include "dapltest/arguments.h"

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char **words = malloc((size / 2 + 2) * sizeof(*words));
	char *text = malloc(size + 1);
	int count;

	if (words && text && !split_arguments(memcpy(text, data, size), size, words, &count)) {
		assert(count > 0 && !words[count]);
		for (int i = 0; i < count; i++)
			assert(*words[i] && !strpbrk(words[i], " \t\r\n#"));
	}
	free(words);
	free(text);
	return 0;
}
