/* SPDX-License-Identifier: BSD-2-Clause */
#include "wishes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With a catalog, words that are not in it are passed over. */
static void each_word(const char *text, const struct datr_catalog *catalog, datr_wish_fn *visit,
		      void *context)
{
	static const char separators[] = ",= ";
	char word[DAT_NAME_MAX_LENGTH];

	for (size_t length; *(text += strspn(text, separators)); text += length) {
		length = strcspn(text, separators);
		if (length >= sizeof(word))
			continue;
		snprintf(word, sizeof(word), "%.*s", (int)length, text);
		if (!catalog || datr_catalog_find(catalog, word))
			visit(context, word);
	}
}

void datr_each_wish(const struct datr_catalog *catalog, datr_wish_fn *visit, void *context)
{
	/* This is how mpirun passes on `--mca btl_udapl_if_include NAMES`. */
	const char *included = secure_getenv("OMPI_MCA_btl_udapl_if_include");
	FILE *arguments = fopen("/proc/self/cmdline", "re");
	char *argument = NULL;
	size_t size = 0;

	for (int i = 0; arguments && getdelim(&argument, &size, '\0', arguments) > 0; i++)
		if (i > 0)
			each_word(argument, catalog, visit, context);
	free(argument);
	if (arguments)
		fclose(arguments);
	if (included)
		each_word(included, NULL, visit, context);
}
