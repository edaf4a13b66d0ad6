/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Environment variables, read through tables. Each part of the library has a settings.c with its
 * table, which ends with a zeroed entry, and a structure that the table fills. Those files depend
 * on nothing else, so that datinfo can link them all. Setuid programs get the defaults.
 */
#ifndef DAPL_SETTINGS_H
#define DAPL_SETTINGS_H

#include "base/util.h"

enum dapl_setting_type {
	/* An int64_t. A number outside its range is clamped, with one warning. */
	DAPL_SETTING_TUNING,
	/* An int64_t that picks a partition, a device or a route. Another would be wrong. */
	DAPL_SETTING_CHOICE,
	/* A const char *, NULL if unset. It points into the environment: use it during the open. */
	DAPL_SETTING_TEXT,
	/* A struct dapl_port_range, written LOW-HIGH. */
	DAPL_SETTING_PORTS,
	/* A variable of uDAPL 2.1 that has no job here. */
	DAPL_SETTING_IGNORED,
};

/* Both are 0 if the variable is unset. */
struct dapl_port_range {
	uint16_t first, last;
};

struct dapl_setting {
	const char *name;
	enum dapl_setting_type type;
	size_t offset;
	const char *readers; /* "registry", "providers" for all of them, or a list of their names */
	const char *meaning;
	int64_t preset, minimum, maximum;
};

enum dapl_setting_verdict {
	DAPL_SETTING_GOOD,
	DAPL_SETTING_CLAMPED,
	DAPL_SETTING_BAD,
};

/* Room for a setting of any type. */
union dapl_setting_value {
	int64_t number;
	const char *text;
	struct dapl_port_range ports;
};

#define DAPL_SETTING_PROBLEM_SIZE 96

/*
 * Numbers are decimal, octal or hexadecimal, as in C. Unless the verdict is good, `problem` says
 * what was expected and, for a clamped number, what is used.
 */
enum dapl_setting_verdict dapl_setting_parse(const struct dapl_setting *setting, const char *text,
					     union dapl_setting_value *value,
					     char problem[DAPL_SETTING_PROBLEM_SIZE]);

/* Whether "registry", or the provider of this name, reads the setting. */
bool dapl_setting_is_read_by(const struct dapl_setting *setting, const char *reader);

/*
 * Fills every field of `settings`, from the environment if `reader` reads it. Each bad value is
 * named on standard error, keeps its default, and makes the result false.
 */
bool dapl_settings_read(const struct dapl_setting *table, const char *reader, void *settings);

#endif
