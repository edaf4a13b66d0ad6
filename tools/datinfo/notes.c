/* SPDX-License-Identifier: BSD-2-Clause */
/* What follows the entries in a report: the fabrics, DAT 1.2's list, and DAT_ADAPTER. */
#include "datinfo.h"

#include "dat/discover.h"

static const struct {
	const char *name, *provider;
} fabrics[] = {
	{ "EFA", "efa" },
	{ "Slingshot", "cxi" },
	{ "Omni-Path", "psm2" },
};

static void put_fabrics(bool json)
{
	if (json)
		json_open("fabrics", '{');
	else
		fputs("Fabrics:", stdout);
	for (size_t i = 0; i < TOOL_COUNT(fabrics); i++) {
		bool present = datr_fabric_present("/sys", fabrics[i].provider);

		if (json)
			json_bool(fabrics[i].name, present);
		else
			printf("%s %s (%s) %s", i ? "," : "", fabrics[i].name, fabrics[i].provider,
			       present ? "present" : "absent");
	}
	if (json)
		json_close('}');
	else
		putchar('\n');
}

static void print_listing(const struct listing *listing)
{
	static char text[(MAX_LISTED + 1) * DAT_NAME_MAX_LENGTH + sizeof(listing->failure)];
	int used = sprintf(text, "A DAT 1.2 program that lists adapters sees:");

	if (!listing->known)
		used += sprintf(text + used, " unknown: %s", listing->failure.text);
	else if (!listing->count)
		used += sprintf(text + used, " none");
	for (DAT_COUNT i = 0; i < listing->count; i++)
		used += sprintf(text + used, "%s %.*s",
				i == LISTED_BY_1_2_PROGRAMS ? "; and, if it reads more than 8:"
							    : "",
				DAT_NAME_MAX_LENGTH - 1, listing->entries[i].ia_name);
	print_paragraph(text);
}

static void put_listing(bool json)
{
	static struct listing listing;

	list_1_2(&listing);
	if (json && !listing.known) {
		json_string("dat_1_2_names", NULL);
	} else if (json) {
		json_open("dat_1_2_names", '[');
		for (DAT_COUNT i = 0; i < listing.count; i++)
			json_string(NULL, listing.entries[i].ia_name);
		json_close(']');
	} else {
		print_listing(&listing);
	}
}

void report_notes(const struct report *report)
{
	const struct datr_catalog *catalog = report->catalog;
	bool fabrics_matter = report->json;
	bool dat_1_2_matters = report->json || report->probe_flags & PROBE_DAT_1_2;

	/* A file that is used without discovery gets only the notes that concern its lines. */
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		fabrics_matter |= !entry->line || entry->fabric;
		dat_1_2_matters |= !entry->line || (!entry->fault && entry->major == 1);
	}
	if (fabrics_matter && !report->detailed)
		put_fabrics(report->json);
	if (dat_1_2_matters && !report->detailed)
		put_listing(report->json);

	if (report->json) {
		json_string("forced_adapter", report->forced_adapter);
	} else if (report->forced_adapter) {
		fputs("\nDAT_ADAPTER is set, so whatever name a program asks for, it gets ",
		      stdout);
		print_text(report->forced_adapter, 0);
		puts(datr_catalog_find(catalog, report->forced_adapter) ? ""
									: ", which does not exist");
	}
}
