/* SPDX-License-Identifier: BSD-2-Clause */
/* Unit tests of the parts of dapl/common that need no transport. */
#ifndef TEST_CORE_BASE_H
#define TEST_CORE_BASE_H

#include <check.h>

TCase *address_tests(void);
TCase *heap_tests(void);
TCase *settings_tests(void);
TCase *turn_tests(void);

#endif
