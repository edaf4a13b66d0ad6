/* SPDX-License-Identifier: BSD-2-Clause */
#include "handshake/unit.h"
#include "harness/runner.h"

int main(void)
{
	Suite *suite = suite_create("handshake");
	TCase *cases[] = { layout_tests(), route_tests(), machine_tests() };

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		tcase_set_timeout(cases[i], 120);
		suite_add_tcase(suite, cases[i]);
	}
	return run_suite(suite);
}
