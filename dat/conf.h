/* SPDX-License-Identifier: BSD-2-Clause */
/* The syntax of dat.conf. Nothing here touches a file or allocates. */
#ifndef DAT_CONF_H
#define DAT_CONF_H

#include "base/util.h"

#define DATR_FABRIC_WORD "fabric="
#define DATR_DOMAIN_WORD "domain="
#define DATR_LOCAL_SHM_WORD "local=shm"

/* One line of dat.conf, or one discovered adapter. */
struct datr_entry {
	const char *name;
	const char *library;
	const char *params;
	const char *fabric; /* the NAME of a "fabric=NAME" in the platform string, or NULL */
	const char *domain; /* likewise for "domain=NAME" */
	const char *fault;  /* why the line is bad; then only `path` and `line` are valid */
	const char *path;   /* the file that holds the line, or NULL if discovered */
	unsigned line;      /* 0 if discovered */
	uint32_t major, minor;
	bool thread_safe;
	bool local_shm;   /* the platform string has "local=shm" */
	bool disabled;    /* nondefault, or for the kernel: neither listed nor opened */
	bool alternate;   /* an earlier entry has the same name, version and thread safety */
	bool any_address; /* discovery chose the interface, so the adapter answers on all of them */
	bool by_setting;  /* DAPL_TCP_INTERFACE chose it */
	bool port_down;   /* discovered on a port that was not active */
};

struct datr_conf_reader {
	char *next, *end;
	unsigned line;
};

/* The text is cut up in place, and needs room for one byte after its `size`. */
struct datr_conf_reader datr_conf_begin(char *text, size_t size);

/*
 * Gives the next line that holds more than a comment, or returns false at the end. The entry's
 * strings point into the text.
 */
bool datr_conf_next(struct datr_conf_reader *reader, struct datr_entry *entry);

/* Gives the name, version and thread safety, by which programs and providers know an entry. */
void datr_entry_key(const struct datr_entry *entry, DAT_PROVIDER_INFO *key);

static inline bool datr_entry_usable(const struct datr_entry *entry)
{
	return !entry->fault && !entry->disabled;
}

#endif
