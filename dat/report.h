/* SPDX-License-Identifier: BSD-2-Clause */
/* What the registry says on standard error or to syslog. Callers hold the registry's lock. */
#ifndef DAT_REPORT_H
#define DAT_REPORT_H

#include "catalog.h"

/* Bits of DAT_DBG_TYPE. */
enum {
	DATR_LOG_FAULTS = 0x1,
	DATR_LOG_GENERAL = 0x2,
	DATR_LOG_CONF = 0x4,
	DATR_LOG_LOADING = 0x8,
};

void datr_report_configure(unsigned mask, unsigned destinations);

/* Names the files and lines that are at fault. */
void datr_report_catalog(const struct datr_catalog *catalog);

/*
 * Explains why an entry's library gave no provider. Programs try entry after entry, so only the
 * first such failure is shown by default, and none that is `expected`.
 */
void datr_report_failure(const struct datr_entry *entry, const char *cause, bool expected);

/*
 * Says that a name is not registered, and lists those that are. Only the first call in a process
 * prints. `lowest_major` leaves out the entries that the program could not open. `devices` has
 * more names to list, or is NULL.
 */
void datr_report_unknown(const struct datr_catalog *catalog, const struct datr_catalog *devices,
			 const char *name, bool substituted, unsigned lowest_major);

/* Whether either of those two has said why an open failed. */
bool datr_report_has_explained(void);

#endif
