/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How this process's opens have ended. Programs try adapter after adapter, so a single failure is
 * seldom worth a line, and only the whole history shows a failed start. Callers hold the
 * registry's lock. `devices` is what discovery finds, or NULL.
 */
#ifndef DAT_HISTORY_H
#define DAT_HISTORY_H

#include "catalog.h"

struct datr_attempt {
	const char *name;
	const struct datr_entry *entry; /* NULL if the name is not in the catalog */
	DAT_RETURN ret;
	bool probing; /* the registry opened it, not the program */
};

/* Logs at once a bad DAPL_TCP_INTERFACE, or falling back from an RDMA device to software. */
void datr_history_add(const struct datr_attempt *attempt, const struct datr_catalog *devices);

/* At exit: if opens have failed and none has succeeded, says what was tried and what is left. */
void datr_history_end(const struct datr_catalog *devices);

#endif
