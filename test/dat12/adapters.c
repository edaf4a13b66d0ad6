/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: adapters [NAME...]
 *        adapters --listed NAME
 *
 * Opens the adapters named, or else the first eight that are listed, as a DAT 1.2 MPI does. Prints
 * NAME=PROVIDER for each that opens, and NAME=ERROR for each that does not. With --listed, it
 * opens the name only if it is among those eight.
 */
#include <dat/udat.h>
#include <err.h>
#include <string.h>

enum {
	ROOM = 8,
};

static void try_name(char *name)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider = { .num_provider_specific_attr = 0 };
	const char *type = "", *subtype = "";
	DAT_IA_HANDLE ia;
	DAT_RETURN ret = dat_ia_open(name, 8, &evd, &ia);

	if (ret != DAT_SUCCESS) {
		dat_strerror(ret, &type, &subtype);
		printf("%s=%s\n", name, *subtype ? subtype : type);
		return;
	}
	if (dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &provider))
		errx(1, "%s: the query failed", name);
	printf("%s=%s\n", name,
	       provider.num_provider_specific_attr ? provider.provider_specific_attr[0].value
						   : "ok");
	if (dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG))
		errx(1, "%s: the close failed", name);
}

int main(int argc, char **argv)
{
	DAT_PROVIDER_INFO entries[ROOM];
	DAT_PROVIDER_INFO *list[ROOM];
	DAT_COUNT count = 0;
	const char *only = argc == 3 && strcmp(argv[1], "--listed") == 0 ? argv[2] : NULL;

	for (int i = 0; i < ROOM; i++)
		list[i] = &entries[i];
	if ((argc == 1 || only) && dat_registry_list_providers(ROOM, &count, list) != DAT_SUCCESS)
		errx(1, "the listing failed");
	for (int i = 0; i < count; i++) {
		if (entries[i].dapl_version_major != 1 || entries[i].dapl_version_minor != 2)
			errx(1, "%s is not listed as DAT 1.2", entries[i].ia_name);
		if (!only || strcmp(only, entries[i].ia_name) == 0)
			try_name(entries[i].ia_name);
	}
	for (int i = 1; i < argc && !only; i++)
		try_name(argv[i]);
	return 0;
}
