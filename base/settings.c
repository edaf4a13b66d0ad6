/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/settings.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_WARNED = 128, /* more than there are settings */
};

static bool is_blank(const char *text)
{
	return !text[strspn(text, " \t\r\n")];
}

static enum dapl_setting_verdict parse_number(const struct dapl_setting *setting, const char *text,
					      int64_t *value, char *problem)
{
	char *end = NULL;
	int64_t number = strtoll(text, &end, 0); /* which saturates */
	int64_t nearest = DAPL_MIN(DAPL_MAX(number, setting->minimum), setting->maximum);
	size_t length = snprintf(problem, DAPL_SETTING_PROBLEM_SIZE,
				 "expected a whole number from %" PRId64 " to %" PRId64,
				 setting->minimum, setting->maximum);

	if (end == text || !is_blank(end) ||
	    (nearest != number && setting->type == DAPL_SETTING_CHOICE))
		return DAPL_SETTING_BAD;
	*value = nearest;
	if (nearest == number)
		return DAPL_SETTING_GOOD;
	snprintf(problem + length, DAPL_SETTING_PROBLEM_SIZE - length, "; using %" PRId64, nearest);
	return DAPL_SETTING_CLAMPED;
}

static enum dapl_setting_verdict parse_ports(const struct dapl_setting *setting, const char *text,
					     struct dapl_port_range *range, char *problem)
{
	char *end = NULL;
	int64_t first = strtoll(text, &end, 10);
	int64_t last = *end == '-' ? strtoll(end + 1, &end, 10) : -1;

	if (!is_blank(end) || first < setting->minimum || last < first || last > setting->maximum) {
		snprintf(problem, DAPL_SETTING_PROBLEM_SIZE,
			 "expected LOW-HIGH, two ports from %" PRId64 " to %" PRId64,
			 setting->minimum, setting->maximum);
		return DAPL_SETTING_BAD;
	}
	*range = (struct dapl_port_range){ (uint16_t)first, (uint16_t)last };
	return DAPL_SETTING_GOOD;
}

enum dapl_setting_verdict dapl_setting_parse(const struct dapl_setting *setting, const char *text,
					     union dapl_setting_value *value,
					     char problem[DAPL_SETTING_PROBLEM_SIZE])
{
	switch (setting->type) {
	case DAPL_SETTING_TUNING:
	case DAPL_SETTING_CHOICE:
		return parse_number(setting, text, &value->number, problem);
	case DAPL_SETTING_PORTS:
		return parse_ports(setting, text, &value->ports, problem);
	default:
		value->text = text;
		return DAPL_SETTING_GOOD;
	}
}

bool dapl_setting_is_read_by(const struct dapl_setting *setting, const char *reader)
{
	if (strcmp(setting->readers, "providers") == 0)
		return strcmp(reader, "registry") != 0;
	return strstr(setting->readers, reader) != NULL;
}

/* Programs open adapters many times, and should hear of each clamped setting once. */
static bool is_first_warning(const struct dapl_setting *setting)
{
	static _Atomic(const struct dapl_setting *) warned[MAX_WARNED];

	for (size_t i = 0; i < MAX_WARNED; i++) {
		const struct dapl_setting *found = NULL;

		if (atomic_compare_exchange_strong(&warned[i], &found, setting))
			return true;
		if (found == setting)
			break;
	}
	return false;
}

static bool read_one(const struct dapl_setting *setting, const char *text, void *field)
{
	static const size_t sizes[] = {
		[DAPL_SETTING_TUNING] = sizeof(int64_t),
		[DAPL_SETTING_CHOICE] = sizeof(int64_t),
		[DAPL_SETTING_TEXT] = sizeof(const char *),
		[DAPL_SETTING_PORTS] = sizeof(struct dapl_port_range),
		[DAPL_SETTING_IGNORED] = 0,
	};
	union dapl_setting_value value = { .number = setting->preset };
	enum dapl_setting_verdict verdict = DAPL_SETTING_GOOD;
	char problem[DAPL_SETTING_PROBLEM_SIZE];

	if (text && *text)
		verdict = dapl_setting_parse(setting, text, &value, problem);
	if (verdict == DAPL_SETTING_BAD ||
	    (verdict == DAPL_SETTING_CLAMPED && is_first_warning(setting)))
		dapl_log_line("%s=%.64s: %s", setting->name, text, problem);
	memcpy(field, &value, sizes[setting->type]);
	return verdict != DAPL_SETTING_BAD;
}

bool dapl_settings_read(const struct dapl_setting *table, const char *reader, void *settings)
{
	bool good = true;

	for (const struct dapl_setting *setting = table; setting && setting->name; setting++) {
		const char *text = dapl_setting_is_read_by(setting, reader)
					   ? secure_getenv(setting->name)
					   : NULL;

		good &= read_one(setting, text, (char *)settings + setting->offset);
	}
	return good;
}
