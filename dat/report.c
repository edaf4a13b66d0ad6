/* SPDX-License-Identifier: BSD-2-Clause */
#include "report.h"

#include "base/log.h"
#include "library.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>

enum {
	MAX_BAD_LINES_SHOWN = 100,
	NAME_LIST_SIZE = 1536, /* holds all that uDAPL 2.1's dat.conf and discovery give together */
};

static unsigned log_mask, log_destinations;
static bool said_failure, said_unknown;

void datr_report_configure(unsigned mask, unsigned destinations)
{
	log_mask = mask;
	log_destinations = destinations;
	dapl_log_configure(mask, destinations);
}

/* For lines that dapl_log() cannot give: those without its prefix, and those that are longer. */
__attribute__((format(printf, 1, 2))) static void report_fault(const char *format, ...)
{
	char line[PATH_MAX + NAME_LIST_SIZE];
	va_list args;

	if (!(log_mask & DATR_LOG_FAULTS))
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ')
			*c = '?';
	if (log_destinations & DAPL_LOG_TO_STDERR)
		fprintf(stderr, "%s\n", line);
	if (log_destinations & DAPL_LOG_TO_SYSLOG)
		syslog(LOG_USER | LOG_WARNING, "%s", line);
}

static void report_file(const struct datr_catalog *catalog)
{
	dapl_log(DATR_LOG_GENERAL, "dat.conf: %s", *catalog->path ? catalog->path : "none");
	if (*catalog->fault)
		report_fault("dapl: %s: %s", catalog->path, catalog->fault);
}

void datr_report_catalog(const struct datr_catalog *catalog)
{
	unsigned bad = 0;

	report_file(catalog);
	if (catalog->second_file && *catalog->second_file->path)
		report_file(catalog->second_file);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		if (!entry->fault)
			dapl_log(DATR_LOG_CONF, "%s %s: %s \"%s\"",
				 entry->line ? "read" : "discovered", entry->name, entry->library,
				 entry->params);
		else if (++bad <= MAX_BAD_LINES_SHOWN)
			report_fault("%s:%u: %s", entry->path, entry->line, entry->fault);
	}
	if (bad > MAX_BAD_LINES_SHOWN)
		report_fault("dapl: %s: %u more bad lines; datinfo lists them", catalog->path,
			     bad - MAX_BAD_LINES_SHOWN);
}

void datr_report_failure(const struct datr_entry *entry, const char *cause, bool expected)
{
	unsigned when =
		said_failure || expected ? DATR_LOG_LOADING : DATR_LOG_LOADING | DATR_LOG_FAULTS;

	if (entry->line)
		dapl_log(when, "%s:%u: %s: %s; run datinfo for the remedy", entry->path,
			 entry->line, entry->name, cause);
	else
		dapl_log(when, "%s: %s; run datinfo for the remedy", entry->name, cause);
	said_failure |= !expected;
}

struct name_list {
	char text[NAME_LIST_SIZE];
	size_t length;
	unsigned left_out;
};

/* Entries for different versions of the API may share a name. */
static bool has_name(const struct name_list *list, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = list->text; (at = strstr(at, name)); at++)
		if ((at == list->text || at[-1] == ' ') && (!at[length] || at[length] == ','))
			return true;
	return false;
}

static void add_names(struct name_list *list, const struct datr_catalog *catalog, bool discovered,
		      unsigned lowest_major)
{
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		if (!datr_entry_usable(entry) || entry->alternate || !entry->line != discovered ||
		    entry->major < lowest_major || datr_library_retired(entry->library))
			continue;
		if (list->length + strlen(", ") + strlen(entry->name) >= sizeof(list->text))
			list->left_out++;
		else if (!has_name(list, entry->name))
			list->length += (size_t)sprintf(list->text + list->length, "%s%s",
							list->length ? ", " : "", entry->name);
	}
}

void datr_report_unknown(const struct datr_catalog *catalog, const struct datr_catalog *devices,
			 const char *name, bool substituted, unsigned lowest_major)
{
	struct name_list list = { .length = 0 };
	char more[32] = "";

	if (said_unknown)
		return;
	said_unknown = true;

	/* Discovered names come first, since their devices are known to be present. */
	add_names(&list, catalog, true, lowest_major);
	if (devices)
		add_names(&list, devices, true, lowest_major);
	add_names(&list, catalog, false, lowest_major);
	if (list.left_out)
		snprintf(more, sizeof(more), " and %u more", list.left_out);
	report_fault("dapl: no adapter is registered as \"%s\"%s; the names are: %s%s (%s)", name,
		     substituted ? ", which DAT_ADAPTER asks for" : "",
		     list.length ? list.text : "none", more,
		     substituted
			     ? "datinfo shows which work"
			     : "DAT_ADAPTER=NAME opens one in its place; datinfo shows which work");
}

bool datr_report_has_explained(void)
{
	return said_failure || said_unknown;
}
