/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of results, aligned or as CSV. */
#include "datperf.h"

#include <stdlib.h>
#include <string.h>

static const struct {
	const char *title;
	int width, decimals;
} columns[] = {
	{ "bytes", 10, 0 },      { "count", 8, 0 },     { "median_us", 10, 3 },
	{ "p99_us", 10, 3 },     { "p99.9_us", 10, 3 }, { "mean_us", 10, 4 },
	{ "per_second", 11, 0 }, { "MB_per_s", 9, 1 },  { "memory_each", 11, 0 },
};

static bool as_csv;
static const char *adapter_name;

static void print_text(const char *text)
{
	if (!as_csv || !strpbrk(text, ",\"\r\n")) {
		fputs(text, stdout);
		return;
	}
	putchar('"');
	for (; *text; text++)
		printf("%s%c", *text == '"' ? "\"" : "", *text);
	putchar('"');
}

static void print_line(const char *name, char cells[][32], const char *adapter)
{
	printf("%-*s", as_csv ? 0 : 20, name);
	for (size_t i = 0; i < TOOL_COUNT(columns); i++)
		printf("%c%*s", as_csv ? ',' : ' ', as_csv ? 0 : columns[i].width, cells[i]);
	putchar(as_csv ? ',' : ' ');
	print_text(adapter);
	putchar('\n');
}

void report_open(bool csv, const char *adapter)
{
	char cells[TOOL_COUNT(columns)][32];

	as_csv = csv;
	adapter_name = adapter;
	for (size_t i = 0; i < TOOL_COUNT(columns); i++)
		snprintf(cells[i], sizeof(cells[i]), "%s", columns[i].title);
	print_line("test", cells, "adapter");
}

void report(const struct row *row)
{
	double size = (double)row->size;
	const double values[] = { size,       (double)row->count, row->median,     row->p99,
				  row->p999,  row->mean,          1e6 / row->mean, size / row->mean,
				  row->memory };
	char cells[TOOL_COUNT(columns)][32];
	char name[64];

	for (size_t i = 0; i < TOOL_COUNT(columns); i++) {
		if (values[i] < 0)
			snprintf(cells[i], sizeof(cells[i]), "%s", as_csv ? "" : "-");
		else
			snprintf(cells[i], sizeof(cells[i]), "%.*f", columns[i].decimals,
				 values[i]);
	}
	snprintf(name, sizeof(name), "%s%s", row->name, row->suffix);
	print_line(name, cells, adapter_name);
}

struct row blank_row(const char *name, const char *suffix, long size, long count, double elapsed)
{
	return (struct row){ name, suffix, size, count, -1, -1, -1, elapsed / (double)count, -1 };
}

static int compare(const void *left, const void *right)
{
	float x = *(const float *)left;
	float y = *(const float *)right;

	return (x > y) - (x < y);
}

void summarize(struct row *row, float *samples, long count)
{
	qsort(samples, count, sizeof(*samples), compare);
	row->median = samples[(count - 1) / 2];
	row->p99 = samples[(count * 99 - 1) / 100];
	row->p999 = samples[(count * 999 - 1) / 1000];
}
