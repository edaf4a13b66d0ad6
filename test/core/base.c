/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/base.h"
#include "harness/runner.h"

int main(void)
{
	Suite *suite = suite_create("base");

	suite_add_tcase(suite, address_tests());
	suite_add_tcase(suite, heap_tests());
	suite_add_tcase(suite, settings_tests());
	suite_add_tcase(suite, turn_tests());
	return run_suite(suite);
}
