/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of adapters: those that work first, within PAGE_WIDTH columns. */
#include "datinfo.h"

#include <stdlib.h>
#include <string.h>

enum {
	GAP = 2,
	WIDEST_COLUMN = 40,
};

struct row {
	enum section section;
	char *texts[COLUMNS];
	char *note;
};

static const char *const heading[COLUMNS] = { "NAME",    "PROVIDER", "DEVICE",
					      "ADDRESS", "FROM",     "STATUS" };

/* Where names or addresses are long, these go, in this order. `datinfo NAME` still shows them. */
static const enum column dispensable[] = { FROM_COLUMN, ADDRESS_COLUMN, DEVICE_COLUMN };

static struct row *rows;
static size_t row_count;

static char *copy_of(const char *text)
{
	return text ? memcpy(tool_alloc(strlen(text) + 1, 1), text, strlen(text)) : NULL;
}

void table_add(enum section section, const char *const texts[COLUMNS], const char *note)
{
	rows = tool_resize(rows, row_count + 1, sizeof(*rows));

	struct row *row = &rows[row_count++];

	*row = (struct row){ .section = section, .note = copy_of(note) };
	for (int i = 0; i < COLUMNS; i++)
		row->texts[i] = copy_of(texts[i]);
}

/* A column that is left out has the width 0. */
static void measure(int widths[COLUMNS])
{
	int total = -GAP;

	for (int i = 0; i < COLUMNS; i++) {
		widths[i] = (int)strlen(heading[i]);
		for (size_t k = 0; k < row_count; k++)
			widths[i] = MAX(widths[i], (int)strnlen(rows[k].texts[i], WIDEST_COLUMN));
		total += widths[i] + GAP;
	}
	for (size_t i = 0; i < TOOL_COUNT(dispensable) && total > PAGE_WIDTH; i++) {
		total -= widths[dispensable[i]] + GAP;
		widths[dispensable[i]] = 0;
	}
}

static void print_row(const char *const texts[COLUMNS], const int widths[COLUMNS])
{
	for (int i = 0; i < STATUS_COLUMN; i++) {
		if (!widths[i])
			continue;
		print_text(texts[i], widths[i]);
		print_text("", GAP);
	}
	puts(texts[STATUS_COLUMN]);
}

void table_print(const char *file)
{
	bool unused = false, noted = false;
	int widths[COLUMNS];

	measure(widths);
	print_row(heading, widths);
	for (enum section section = WORKING; section <= UNUSED; section++)
		for (size_t i = 0; i < row_count; i++)
			if (rows[i].section == section)
				print_row((const char *const *)rows[i].texts, widths);

	for (size_t i = 0; i < row_count; i++) {
		if (rows[i].note) {
			fputs(noted ? "" : "\n", stdout);
			print_paragraph(rows[i].note);
			noted = true;
		}
		unused |= rows[i].section == UNUSED;
		for (int k = 0; k < COLUMNS; k++)
			free(rows[i].texts[k]);
		free(rows[i].note);
	}
	free(rows);

	putchar('\n');
	if (*file) {
		fputs("File: ", stdout);
		print_text(file, 0);
		putchar('\n');
	}
	if (unused)
		puts("An absent device, or a line that is not for these programs, is no fault; datinfo NAME says more.");
}
