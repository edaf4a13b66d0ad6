/* SPDX-License-Identifier: BSD-2-Clause */
/* Findings as a table, as a page for each IA, or as JSON. */
#include "datinfo.h"

#include <string.h>

enum {
	GAP = 2,
	KEY_WIDTH = 34,
};

struct cells {
	const char *name;
	char provider[WORD_SIZE];
	char device[WORD_SIZE];
	char origin[PATH_MAX + 16];
};

static void fill(struct cells *cells, const struct report *report, const struct datr_entry *entry)
{
	cells->name = entry->name ? entry->name : "-";
	snprintf(cells->provider, sizeof(cells->provider), "%s%s%s",
		 entry->library ? transport_of(entry) : "-", entry->fabric ? ":" : "",
		 entry->fabric ? entry->fabric : "");
	cells->device[0] = '\0';
	if (entry->library)
		device_of(entry, cells->device);
	if (!*cells->device)
		snprintf(cells->device, sizeof(cells->device), "-");

	if (entry->line)
		snprintf(cells->origin, sizeof(cells->origin), "%s:%u", entry->path, entry->line);
	else if (entry->library)
		snprintf(cells->origin, sizeof(cells->origin), "discovered");
	else
		snprintf(cells->origin, sizeof(cells->origin), "%s",
			 entry->name ? "-" : report->catalog->path);
}

static void print_cell(const char *text, int width)
{
	print_text(text, width);
	print_text("", GAP);
}

void report_begin(const struct report *report)
{
	if (!report->json)
		return;
	json_open(NULL, '{');
	json_string("file", *report->catalog->path ? report->catalog->path : NULL);
	json_open("adapters", '[');
}

static const char *tests_passed(const struct finding *finding)
{
	if (finding->status != STATUS_OK || !finding->rc_passed)
		return "";
	return finding->ud_passed ? " (RC and UD passed)" : " (RC passed; it has no UD)";
}

static void print_status(const struct finding *finding)
{
	const struct status_info *info = &status_info[finding->status];

	fputs(info->label, stdout);
	if (finding->status != STATUS_OK) {
		fputs(": ", stdout);
		print_text(finding->cause, 0);
		printf("; %s", info->remedy);
	}
	puts(tests_passed(finding));
}

/* The page and the JSON have the same fields, in the same groups. */
static void put_text(const struct report *report, const char *key, const char *text)
{
	if (report->json) {
		json_string(key, text);
	} else if (text) {
		print_text("", GAP);
		print_cell(key, KEY_WIDTH);
		print_text(text, 0);
		putchar('\n');
	}
}

static void put_number(const struct report *report, const char *key, long long number)
{
	if (report->json)
		json_number(key, number);
	else
		printf("%*s%-*s%lld\n", GAP, "", KEY_WIDTH + GAP, key, number);
}

static void begin_group(const struct report *report, const char *name)
{
	if (report->json)
		json_open(name, '{');
	else
		printf("%s:\n", name);
}

static void end_group(const struct report *report)
{
	if (report->json)
		json_close('}');
}

static void put_limits(const struct report *report, const struct finding *finding)
{
#define LIMIT(field) put_number(report, #field, finding->attr.field)
	begin_group(report, "limits");
	LIMIT(max_eps);
	LIMIT(max_dto_per_ep);
	LIMIT(max_iov_segments_per_dto);
	LIMIT(max_iov_segments_per_rdma_read);
	LIMIT(max_iov_segments_per_rdma_write);
	LIMIT(max_message_size);
	LIMIT(max_rdma_size);
	LIMIT(max_rdma_read_per_ep_in);
	LIMIT(max_rdma_read_per_ep_out);
	LIMIT(max_rdma_read_in);
	LIMIT(max_rdma_read_out);
	LIMIT(max_evds);
	LIMIT(max_evd_qlen);
	LIMIT(max_pzs);
	LIMIT(max_lmrs);
	LIMIT(max_lmr_block_size);
	LIMIT(max_rmrs);
	LIMIT(max_srqs);
	LIMIT(max_ep_per_srq);
	LIMIT(max_recv_per_srq);
	put_number(report, "max_private_data_size", finding->max_private_data);
	end_group(report);
#undef LIMIT
}

static void put_details(const struct report *report, const struct datr_entry *entry,
			const struct finding *finding)
{
	put_text(report, "library", entry->library);
	put_text(report, "parameters", entry->params);
	put_text(report, "fabric", entry->fabric);
	put_text(report, "address", finding->opened ? finding->address : NULL);
	put_text(report, "adapter", finding->opened ? finding->attr.adapter_name : NULL);
	if (!finding->opened || !report->detailed)
		return;
	put_limits(report, finding);
	begin_group(report, "extensions");
	for (int i = 0; i < finding->attribute_count; i++)
		put_text(report, finding->attributes[i].name, finding->attributes[i].value);
	end_group(report);
}

static void put_json(const struct report *report, const struct datr_entry *entry,
		     const struct cells *cells, const struct finding *finding)
{
	const struct status_info *info = &status_info[finding->status];

	json_open(NULL, '{');
	json_string("name", entry->name);
	json_string("status", info->code);
	json_string("cause", finding->status == STATUS_OK ? NULL : finding->cause);
	json_string("remedy", info->remedy);
	json_string("from", cells->origin);
	json_number("line", entry->line);
	json_string("provider", entry->library ? provider_of(entry) : NULL);
	json_string("transport", entry->library ? transport_of(entry) : NULL);
	json_string("device", entry->library ? cells->device : NULL);
	json_open("passed", '[');
	if (finding->rc_passed)
		json_string(NULL, "RC");
	if (finding->ud_passed)
		json_string(NULL, "UD");
	json_close(']');
	put_details(report, entry, finding);
	json_close('}');
}

static void add_row(const struct report *report, const struct datr_entry *entry,
		    const struct cells *cells, const struct finding *finding)
{
	const struct status_info *info = &status_info[finding->status];
	bool in_main_file = entry->line && strcmp(entry->path, report->catalog->path) == 0;
	char status[WORD_SIZE], line[32], note[sizeof(cells->origin) + 2 * sizeof(finding->cause)];

	snprintf(status, sizeof(status), "%s%s", info->label, tests_passed(finding));
	snprintf(line, sizeof(line), "line %u", entry->line);
	snprintf(note, sizeof(note), "%s: %s; %s", entry->name ? entry->name : cells->origin,
		 finding->cause, info->remedy ? info->remedy : "");

	enum section section = finding->status == STATUS_OK   ? WORKING
			       : is_harmless(finding->status) ? UNUSED
							      : FAULTY;
	const char *const texts[COLUMNS] = {
		cells->name,
		cells->provider,
		cells->device,
		finding->opened ? finding->address : "-",
		in_main_file ? line : cells->origin,
		status,
	};

	table_add(section, texts, section == FAULTY ? note : NULL);
}

void report_entry(const struct report *report, const struct datr_entry *entry,
		  const struct finding *finding)
{
	struct cells cells;

	fill(&cells, report, entry);
	if (report->json) {
		put_json(report, entry, &cells, finding);
	} else if (report->detailed) {
		print_text(entry->name ? entry->name : cells.origin, 0);
		fputs(": ", stdout);
		print_status(finding);
		if (!entry->library)
			return;
		put_text(report, "from", cells.origin);
		put_text(report, "provider", cells.provider);
		put_details(report, entry, finding);
	} else {
		add_row(report, entry, &cells, finding);
	}
}

void report_end(const struct report *report, bool healthy)
{
	if (report->json)
		json_close(']');
	else if (!report->detailed)
		table_print(report->catalog->path);
	report_notes(report);
	if (!report->json)
		return;
	json_bool("healthy", healthy);
	json_close('}');
}
