/* SPDX-License-Identifier: BSD-2-Clause */
#include "datinfo/settings.h"

#include "core/base.h"
#include "openib_common/settings.h"
#include "soft/soft.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char said[512];
static struct verbs_settings verbs;

static bool read_settings(struct dapl_settings *settings, const char *reader)
{
	FILE *log = tmpfile();
	int saved = dup(STDERR_FILENO);

	ck_assert_ptr_nonnull(log);
	dup2(fileno(log), STDERR_FILENO);
	bool good = dapl_settings_read(dapl_setting_table, reader, settings);
	good &= dapl_settings_read(verbs_setting_table, reader, &verbs);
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

static const char *const bad[] = { "seven", "3x", "1.5", "0x" };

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

static const struct {
	const char *text;
	int value;
} out_of_range[] = { { "8", 7 }, { "-1", 0 }, { "99999999999999999999", 7 } };

START_TEST(a_tuning_is_clamped_with_one_warning)
{
	struct dapl_settings settings;
	char expected[128];

	setenv("DAPL_RNR_RETRY", out_of_range[_i].text, 1);
	snprintf(expected, sizeof(expected),
		 "dapl: DAPL_RNR_RETRY=%s: expected a whole number from 0 to 7; using %d\n",
		 out_of_range[_i].text, out_of_range[_i].value);
	ck_assert(read_settings(&settings, "cma"));
	ck_assert_str_eq(said, expected);
	ck_assert(read_settings(&settings, "cma"));
	ck_assert_str_eq(said, "");
	ck_assert_int_eq(settings.rnr_retry, out_of_range[_i].value);
}
END_TEST

static const char *const choices[][2] = {
	{ "DAPL_IB_PKEY", "0x10000" },           { "DAPL_IB_SL", "16" },
	{ "DAPL_IB_GID_INDEX", "256" },          { "DAPL_TCLASS", "-1" },
	{ "DAPL_PORT_RANGE", "5000" },           { "DAPL_PORT_RANGE", "5001-5000" },
	{ "DAPL_PORT_RANGE", "80-5000" },        { "DAPL_PORT_RANGE", "5000-65536" },
	{ "DAPL_PORT_RANGE", "5000-5001,6000" },
};

START_TEST(a_choice_is_never_clamped)
{
	struct dapl_settings settings;

	setenv(choices[_i][0], choices[_i][1], 1);
	ck_assert(!read_settings(&settings, "scm"));
	ck_assert_ptr_nonnull(strstr(said, choices[_i][0]));
}
END_TEST

START_TEST(a_port_range_is_two_ports)
{
	struct dapl_settings settings;

	setenv("DAPL_PORT_RANGE", "5000-5009\r", 1);
	ck_assert(read_settings(&settings, "scm"));
	ck_assert_int_eq(settings.port_range.first, 5000);
	ck_assert_int_eq(settings.port_range.last, 5009);
}
END_TEST

START_TEST(a_setting_binds_only_its_readers)
{
	struct dapl_settings settings;

	setenv("DAPL_UCM_BACKOFF_PERCENT", "more", 1);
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

	for (size_t i = 0; i < ARRAY_SIZE(microseconds); i++)
		ck_assert_int_eq(soft_rnr_timeout(2, microseconds[i][0]),
				 2 * microseconds[i][1] * DAPL_US);
	ck_assert_int_eq(soft_rnr_timeout(7, 12), DAPL_NEVER);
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

	size_t count = 0;

	for (const struct dapl_setting *s = NULL; (s = next_setting(s)); count++) {
		if (s->type == DAPL_SETTING_TUNING || s->type == DAPL_SETTING_CHOICE)
			snprintf(line, sizeof(line),
				 "\n.BR %s \" = %" PRId64 " (%" PRId64 " to %" PRId64 "; %s)\"\n",
				 s->name, s->preset, s->minimum, s->maximum, s->readers);
		else if (s->type != DAPL_SETTING_IGNORED)
			snprintf(line, sizeof(line), "\n.BR %s \" (%s)\"\n", s->name, s->readers);
		else
			snprintf(line, sizeof(line), "\n.BR %s \" \"\n", s->name);
		ck_assert_msg(strstr(page, line), "the manual lacks:%s", line);
	}

	size_t listed = 0;

	for (const char *at = page; (at = strstr(at, "\n.BR DA")); at++)
		listed++;
	ck_assert_uint_eq(listed, count);
}
END_TEST

TCase *settings_tests(void)
{
	TCase *tests = tcase_create("settings");

	tcase_add_loop_test(tests, numbers_are_c_integers, 0, ARRAY_SIZE(twelve));
	tcase_add_loop_test(tests, a_bad_value_is_named, 0, ARRAY_SIZE(bad));
	tcase_add_loop_test(tests, a_tuning_is_clamped_with_one_warning, 0,
			    ARRAY_SIZE(out_of_range));
	tcase_add_loop_test(tests, a_choice_is_never_clamped, 0, ARRAY_SIZE(choices));
	tcase_add_test(tests, a_port_range_is_two_ports);
	tcase_add_test(tests, a_setting_binds_only_its_readers);
	tcase_add_test(tests, rnr_delays_follow_infiniband);
	tcase_add_test(tests, the_manual_matches_the_table);
	return tests;
}
