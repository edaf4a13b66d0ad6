/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/base.h"

int main(void)
{
	Suite *suite = suite_create("base");

	suite_add_tcase(suite, address_tests());
	suite_add_tcase(suite, heap_tests());
	suite_add_tcase(suite, settings_tests());

	SRunner *runner = srunner_create(suite);

	srunner_run_all(runner, CK_ENV);

	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	return failed != 0;
}
