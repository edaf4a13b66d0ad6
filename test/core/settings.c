/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/settings.h"

#include "common/rnr.h"
#include "core/base.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char said[512];

static bool read_settings(struct dapl_settings *settings, const char *reader)
{
	FILE *log = tmpfile();
	int saved = dup(STDERR_FILENO);

	ck_assert_ptr_nonnull(log);
	dup2(fileno(log), STDERR_FILENO);
	bool good = dapl_settings_read(settings, reader);
	dup2(saved, STDERR_FILENO);
	close(saved);

	rewind(log);
	said[fread(said, 1, sizeof(said) - 1, log)] = '\0';
	fclose(log);
	return good;
}

static const char *const twelve[] = { "12", "0xc", "0XC", "014", " 12", "12\r", "" };

START_TEST(numbers_are_c_integers)
{
	struct dapl_settings settings;

	setenv("DAPL_RNR_TIMER", twelve[_i], 1);
	ck_assert(read_settings(&settings, "shm"));
	ck_assert_int_eq(settings.rnr_timer, 12);
	ck_assert_str_eq(said, "");
}
END_TEST

static const char *const bad[] = { "8", "-1", "seven", "3x", "1.5", "99999999999999999999" };

START_TEST(a_bad_value_is_named)
{
	struct dapl_settings settings;
	char expected[128];

	setenv("DAPL_RNR_RETRY", bad[_i], 1);
	snprintf(expected, sizeof(expected),
		 "dapl: DAPL_RNR_RETRY=%s: expected a whole number from 0 to 7\n", bad[_i]);
	ck_assert(!read_settings(&settings, "cma"));
	ck_assert_str_eq(said, expected);
	ck_assert_int_eq(settings.rnr_retry, 7);
}
END_TEST

START_TEST(a_setting_binds_only_its_readers)
{
	struct dapl_settings settings;

	setenv("DAPL_UCM_BACKOFF_PERCENT", "99", 1);
	setenv("DAPL_UCM_TIMER", "nonsense", 1);
	ck_assert(read_settings(&settings, "scm"));
	ck_assert(read_settings(&settings, "registry"));
	ck_assert(!read_settings(&settings, "ucm"));
	ck_assert_ptr_null(strstr(said, "DAPL_UCM_TIMER"));
}
END_TEST

START_TEST(rnr_delays_follow_infiniband)
{
	static const int64_t microseconds[][2] = { { 1, 10 },    { 2, 20 },   { 3, 30 },
						   { 12, 640 },  { 13, 960 }, { 31, 491520 },
						   { 0, 655360 } };
	struct dapl_settings settings = { .rnr_retry = 2 };

	for (size_t i = 0; i < ARRAY_SIZE(microseconds); i++) {
		settings.rnr_timer = microseconds[i][0];
		ck_assert_int_eq(dapl_rnr_patience(&settings), 2 * microseconds[i][1] * DAPL_US);
	}
	settings.rnr_retry = 7;
	ck_assert_int_eq(dapl_rnr_patience(&settings), DAPL_NEVER);
}
END_TEST

/* Each setting is a line of the manual, as built here, and the manual has no other. */
START_TEST(the_manual_matches_the_table)
{
	static char page[65536];
	char line[256];
	const char *source = getenv("SOURCE");

	snprintf(page, sizeof(page), "%s/doc/man/dapl-settings.7", source ? source : ".");
	FILE *file = fopen(page, "r");
	ck_assert_msg(file, "cannot read %s", page);
	page[fread(page, 1, sizeof(page) - 1, file)] = '\0';
	fclose(file);

	for (size_t i = 0; i < dapl_setting_count; i++) {
		const struct dapl_setting *s = &dapl_setting_table[i];

		if (s->type == DAPL_SETTING_NUMBER)
			snprintf(line, sizeof(line),
				 "\n.BR %s \" = %" PRId64 " (%" PRId64 " to %" PRId64 "; %s)\"\n",
				 s->name, s->preset, s->minimum, s->maximum, s->readers);
		else if (s->type == DAPL_SETTING_TEXT)
			snprintf(line, sizeof(line), "\n.BR %s \" (%s)\"\n", s->name, s->readers);
		else
			snprintf(line, sizeof(line), "\n.BR %s \" \"\n", s->name);
		ck_assert_msg(strstr(page, line), "the manual lacks:%s", line);
	}

	size_t listed = 0;

	for (const char *at = page; (at = strstr(at, "\n.BR DA")); at++)
		listed++;
	ck_assert_uint_eq(listed, dapl_setting_count);
}
END_TEST

TCase *settings_tests(void)
{
	TCase *tests = tcase_create("settings");

	tcase_add_loop_test(tests, numbers_are_c_integers, 0, ARRAY_SIZE(twelve));
	tcase_add_loop_test(tests, a_bad_value_is_named, 0, ARRAY_SIZE(bad));
	tcase_add_test(tests, a_setting_binds_only_its_readers);
	tcase_add_test(tests, rnr_delays_follow_infiniband);
	tcase_add_test(tests, the_manual_matches_the_table);
	return tests;
}
