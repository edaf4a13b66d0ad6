/* SPDX-License-Identifier: BSD-2-Clause */
/* The environment, read through the table in settings.def. Setuid programs get the defaults. */
#ifndef DAPL_SETTINGS_H
#define DAPL_SETTINGS_H

#include "base/util.h"

/* Text is NULL if unset, and points into the environment: use it during the open. */
struct dapl_settings {
#define NUMBER(field, ...) int64_t field;
#define TEXT(field, ...) const char *field;
#define IGNORED(name)
#include "base/settings.def"
#undef NUMBER
#undef TEXT
#undef IGNORED
};

enum dapl_setting_type {
	DAPL_SETTING_NUMBER,
	DAPL_SETTING_TEXT,
	DAPL_SETTING_IGNORED,
};

struct dapl_setting {
	const char *name;
	const char *readers;
	const char *meaning;
	enum dapl_setting_type type;
	size_t offset;
	int64_t preset, minimum, maximum;
};

extern const struct dapl_setting dapl_setting_table[];
extern const size_t dapl_setting_count;

/* Accepts a decimal, octal or hexadecimal integer within the setting's range. */
bool dapl_setting_parse(const struct dapl_setting *setting, const char *text, int64_t *value);

/*
 * Fills every field, from the environment if `reader` ("registry" or a provider's name) reads it.
 * Each bad value is named on standard error, keeps its default, and makes the result false.
 */
bool dapl_settings_read(struct dapl_settings *settings, const char *reader);

#endif
