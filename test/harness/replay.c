/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a fuzz target once on each file named, and on each file in each directory named. */
#include <ftw.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int replayed;

static int replay(const char *path, const struct stat *status, int type)
{
	if (type != FTW_F)
		return 0;

	/* The exact size, so that a sanitizer sees any read past the end. */
	size_t size = status->st_size;
	uint8_t *data = malloc(size ? size : 1);
	FILE *file = fopen(path, "rbe");
	int failed = !data || !file || fread(data, 1, size, file) != size;

	if (!failed)
		LLVMFuzzerTestOneInput(data, size);
	if (file)
		fclose(file);
	free(data);
	replayed++;
	return failed;
}

/* Weak, so that linking with libFuzzer replaces it. */
__attribute__((weak)) int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (ftw(argv[i], replay, 8)) {
			perror(argv[i]);
			return 1;
		}
	}
	printf("%s: replayed %d inputs\n", argv[0], replayed);
	return replayed == 0;
}
