/* SPDX-License-Identifier: BSD-2-Clause */
/* --env: the settings table against the environment. */
#include "datinfo.h"
#include "settings.h"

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

static enum dapl_setting_verdict judge(const struct dapl_setting *setting,
				       char problem[DAPL_SETTING_PROBLEM_SIZE])
{
	const char *text = value_of(setting);
	union dapl_setting_value value;

	return text ? dapl_setting_parse(setting, text, &value, problem) : DAPL_SETTING_GOOD;
}

const struct dapl_setting *find_bad_setting(const char *provider)
{
	char problem[DAPL_SETTING_PROBLEM_SIZE];

	for (const struct dapl_setting *setting = NULL; (setting = next_setting(setting));)
		if (judge(setting, problem) == DAPL_SETTING_BAD &&
		    dapl_setting_is_read_by(setting, provider))
			return setting;
	return NULL;
}

/* A misspelt name, such as DAPL_SECRETS or dapl_secret, holds the secret too. */
static const char *shown_value(const char *name, const char *value)
{
	return value && *value && strcasestr(name, "SECRET") ? "(set)" : value;
}

const char *shown_variable(const char *variable)
{
	static char text[2 * WORD_SIZE];
	size_t length = strcspn(variable, "=");
	char name[WORD_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)length, variable);
	snprintf(text, sizeof(text), "%s=%s", name,
		 shown_value(name, variable + length + (variable[length] == '=')));
	return text;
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
	char reason[DAPL_SETTING_PROBLEM_SIZE] = "";
	char problem[sizeof(reason) + 16];
	enum dapl_setting_verdict verdict = judge(setting, reason);
	bool numeric = setting->type == DAPL_SETTING_TUNING || setting->type == DAPL_SETTING_CHOICE;
	struct row row = {
		.name = setting->name,
		.value = shown_value(setting->name, value_of(setting)),
		.preset = numeric ? preset : NULL,
		.readers = *setting->readers ? setting->readers : NULL,
		.meaning = setting->meaning,
		.problem = verdict != DAPL_SETTING_GOOD ? problem : NULL,
	};

	snprintf(preset, sizeof(preset), "%" PRId64, setting->preset);
	snprintf(problem, sizeof(problem), "%s: %s",
		 verdict == DAPL_SETTING_BAD ? "BAD VALUE" : "CLAMPED", reason);
	put_row(&row, json);
	return verdict != DAPL_SETTING_BAD;
}

static bool is_unknown(const char *name)
{
	for (const struct dapl_setting *setting = NULL; (setting = next_setting(setting));)
		if (strcmp(name, setting->name) == 0)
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
			       .value = shown_value(name, variable + length + 1),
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
	for (const struct dapl_setting *setting = NULL; (setting = next_setting(setting));)
		healthy &= put_setting(setting, json);
	for (char **variable = environ; *variable; variable++)
		healthy &= !put_if_unknown(*variable, json);
	if (json) {
		json_close(']');
		json_bool("healthy", healthy);
		json_close('}');
	}
	return healthy;
}
