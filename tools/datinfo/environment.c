/* SPDX-License-Identifier: BSD-2-Clause */
/* --env: the settings table against the environment. */
#include "datinfo.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	NAME_WIDTH = 26,
	VALUE_WIDTH = 10,
};

struct row {
	const char *name;
	const char *value;  /* null if not set */
	const char *preset; /* null if there is none */
	const char *readers;
	const char *meaning;
	const char *problem;
};

/* The libraries take an empty variable as unset. */
static const char *value_of(const struct dapl_setting *setting)
{
	const char *text = getenv(setting->name);

	return text && *text ? text : NULL;
}

static bool is_bad(const struct dapl_setting *setting)
{
	const char *text = value_of(setting);
	int64_t number;

	return text && setting->type == DAPL_SETTING_NUMBER &&
	       !dapl_setting_parse(setting, text, &number);
}

const struct dapl_setting *find_bad_setting(const char *provider)
{
	for (size_t i = 0; i < dapl_setting_count; i++) {
		const struct dapl_setting *setting = &dapl_setting_table[i];

		if (is_bad(setting) && (strcmp(setting->readers, "providers") == 0 ||
					strstr(setting->readers, provider)))
			return setting;
	}
	return NULL;
}

static void print_cell(const char *text, int width)
{
	print_text(text ? text : "-", width);
	putchar(' ');
}

static void put_row(const struct row *row, bool json)
{
	if (json) {
		json_open(NULL, '{');
		json_string("name", row->name);
		json_string("value", row->value);
		json_string("default", row->preset);
		json_string("readers", row->readers);
		json_string("meaning", row->meaning);
		json_string("problem", row->problem);
		json_close('}');
		return;
	}
	print_cell(row->name, NAME_WIDTH);
	print_cell(row->value ? row->value : row->preset, VALUE_WIDTH);
	print_cell(row->preset, VALUE_WIDTH);
	print_cell(row->readers, VALUE_WIDTH + 1);
	printf("%s%s%s\n", row->problem ? row->problem : "",
	       row->problem && row->meaning ? ". " : "", row->meaning ? row->meaning : "");
}

static bool put_setting(const struct dapl_setting *setting, bool json)
{
	char preset[24];
	char problem[96];
	struct row row = {
		.name = setting->name,
		.value = value_of(setting),
		.preset = setting->type == DAPL_SETTING_NUMBER ? preset : NULL,
		.readers = *setting->readers ? setting->readers : NULL,
		.meaning = setting->meaning,
		.problem = is_bad(setting) ? problem : NULL,
	};

	snprintf(preset, sizeof(preset), "%" PRId64, setting->preset);
	snprintf(problem, sizeof(problem),
		 "BAD VALUE: expected a whole number from %" PRId64 " to %" PRId64,
		 setting->minimum, setting->maximum);
	put_row(&row, json);
	return !row.problem;
}

static bool is_unknown(const char *name)
{
	for (size_t i = 0; i < dapl_setting_count; i++)
		if (strcmp(name, dapl_setting_table[i].name) == 0)
			return false;
	return strncasecmp(name, "DAPL_", strlen("DAPL_")) == 0 ||
	       strncmp(name, "DAT_", strlen("DAT_")) == 0;
}

static bool put_if_unknown(const char *variable, bool json)
{
	size_t length = strcspn(variable, "=");
	char name[WORD_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)length, variable);
	if (!variable[length] || !is_unknown(name))
		return false;
	put_row(&(struct row){ .name = name,
			       .value = variable + length + 1,
			       .problem = "UNKNOWN: nothing reads this name; check its spelling" },
		json);
	return true;
}

bool report_environment(bool json)
{
	bool healthy = true;

	if (json) {
		json_open(NULL, '{');
		json_open("settings", '[');
	} else {
		put_row(&(struct row){ "NAME", "VALUE", "DEFAULT", "READ BY", "MEANING", NULL },
			false);
	}
	for (size_t i = 0; i < dapl_setting_count; i++)
		healthy &= put_setting(&dapl_setting_table[i], json);
	for (char **variable = environ; *variable; variable++)
		healthy &= !put_if_unknown(*variable, json);
	if (json) {
		json_close(']');
		json_bool("healthy", healthy);
		json_close('}');
	}
	return healthy;
}
