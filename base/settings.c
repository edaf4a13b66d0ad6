/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/settings.h"

#include "base/log.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define OFFSET(field) offsetof(struct dapl_settings, field)

const struct dapl_setting dapl_setting_table[] = {
#define NUMBER(field, name, readers, preset, minimum, maximum, meaning)                            \
	{ name, readers, meaning, DAPL_SETTING_NUMBER, OFFSET(field), preset, minimum, maximum },
#define TEXT(field, name, readers, meaning)                                                        \
	{ name, readers, meaning, DAPL_SETTING_TEXT, OFFSET(field), 0, 0, 0 },
#define IGNORED(name) { name, "", "Accepted and ignored", DAPL_SETTING_IGNORED, 0, 0, 0, 0 },
#include "base/settings.def"
};

const size_t dapl_setting_count = ARRAY_SIZE(dapl_setting_table);

bool dapl_setting_parse(const struct dapl_setting *setting, const char *text, int64_t *value)
{
	char *end = NULL;

	errno = 0;
	int64_t number = strtoll(text, &end, 0);
	if (errno || end == text || number < setting->minimum || number > setting->maximum)
		return false;
	while (isspace((unsigned char)*end))
		end++;
	if (*end)
		return false;
	*value = number;
	return true;
}

static const char *lookup(const struct dapl_setting *setting, const char *reader)
{
	bool reads = strcmp(setting->readers, "providers") == 0
			     ? strcmp(reader, "registry") != 0
			     : strstr(setting->readers, reader) != NULL;
	const char *text = reads ? secure_getenv(setting->name) : NULL;

	return text && *text ? text : NULL;
}

bool dapl_settings_read(struct dapl_settings *settings, const char *reader)
{
	bool good = true;

	for (size_t i = 0; i < dapl_setting_count; i++) {
		const struct dapl_setting *setting = &dapl_setting_table[i];
		const char *text = lookup(setting, reader);
		void *field = (char *)settings + setting->offset;

		if (setting->type == DAPL_SETTING_TEXT)
			*(const char **)field = text;
		if (setting->type != DAPL_SETTING_NUMBER)
			continue;
		*(int64_t *)field = setting->preset;
		if (text && !dapl_setting_parse(setting, text, field)) {
			dapl_log_line("%s=%.64s: expected a whole number from %" PRId64
				      " to %" PRId64,
				      setting->name, text, setting->minimum, setting->maximum);
			good = false;
		}
	}
	return good;
}
