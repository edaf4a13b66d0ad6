/* SPDX-License-Identifier: BSD-2-Clause */
/* Every IA name on this machine: the lines of dat.conf, then what discovery adds. */
#ifndef DAT_CATALOG_H
#define DAT_CATALOG_H

#include "conf.h"
#include "dat/settings.h"

#include <limits.h>

enum {
	DATR_CONF_MAX_BYTES = 1 << 20,
};

/* Where to look. Tests give their own. */
struct datr_places {
	const char *const *search; /* candidates for dat.conf, then NULL */
	const char *sysfs;
	const char *providers;         /* the directory of the provider libraries */
	const char *const *search_1_2; /* candidates for a file of DAT 1.2's own, or NULL */
};

struct datr_catalog {
	struct datr_entry *entries; /* bad and disabled lines too */
	size_t count, capacity;
	char *text;
	char path[PATH_MAX];              /* empty if there is no dat.conf */
	char fault[128];                  /* why that file gave no entries, or empty */
	struct datr_catalog *second_file; /* holds the text, path and fault of DAT 1.2's own file */
	const char *only;                 /* during discovery: the one name to take, or NULL */
};

/* Returns NULL if memory runs out, and prints nothing. `places` is NULL for the real ones. */
struct datr_catalog *datr_catalog_read(const struct datr_settings *settings,
				       const struct datr_places *places);

/*
 * The same for a DAT 1.2 program. This catalog adds the lines of Red Hat's separate file and the
 * OpenIB-* names, and its DAT 1.2 entries name the libraries that serve them now.
 */
struct datr_catalog *datr_catalog_read_1_2(const struct datr_settings *settings,
					   const struct datr_places *places);

/* What discovery finds, whatever dat.conf and DAT_OVERRIDE say. `tcp_interface` may be NULL. */
struct datr_catalog *datr_catalog_of_devices(const char *tcp_interface);

void datr_catalog_free(struct datr_catalog *catalog);

/* Whether two usable entries have the same name, version and thread safety. */
bool datr_same_key(const struct datr_entry *a, const struct datr_entry *b);

/* The first entry that has this name, or NULL. */
const struct datr_entry *datr_catalog_find(const struct datr_catalog *catalog, const char *name);

/* Appends a copy of a discovered entry unless its name is taken. False if memory runs out. */
bool datr_catalog_offer(struct datr_catalog *catalog, const struct datr_entry *entry);

#endif
