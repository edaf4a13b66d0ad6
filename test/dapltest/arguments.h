/* SPDX-License-Identifier: BSD-2-Clause */
/* The file of arguments that `dapltest -f` reads. */
#ifndef TEST_DAPLTEST_ARGUMENTS_H
#define TEST_DAPLTEST_ARGUMENTS_H

#include <stddef.h>

enum {
	MAX_ARGUMENT_FILE = 65536
};

/*
 * Splits text in place, at blanks, leaving out comments. `text` has room for size + 1 bytes and
 * `words` for size / 2 + 2 pointers, the last null. Returns null, or what is wrong with the file.
 */
const char *split_arguments(char *text, size_t size, char **words, int *count);

#endif
