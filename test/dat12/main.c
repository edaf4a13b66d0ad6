/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: suite IA_NAME    runs the DAT 1.2 tests on that adapter
 *        suite            runs those that need none
 */
#include "harness/runner.h"
#include "suite.h"

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
}

static TCase *made_once(TCase **tcase, const char *name)
{
	if (!*tcase) {
		*tcase = tcase_create(name);
		tcase_set_timeout(*tcase, 180);
		tcase_add_checked_fixture(*tcase, NULL, close_sides);
	}
	return *tcase;
}

static TCase *on_adapter, *on_script;

TCase *adapter_tests(void)
{
	return made_once(&on_adapter, "adapter");
}

TCase *scripted_tests(void)
{
	return made_once(&on_script, "scripted");
}

int main(int argc, char **argv)
{
	Suite *suite = suite_create(argc > 1 ? argv[1] : "DAT 1.2");

	ia_name = argv[1];
	event_timeout = 30000 * MS;
	suite_add_tcase(suite, ia_name ? adapter_tests() : scripted_tests());
	return run_suite(suite);
}
