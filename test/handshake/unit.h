/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of the unit tests of scm and ucm. */
#ifndef TEST_HANDSHAKE_UNIT_H
#define TEST_HANDSHAKE_UNIT_H

#include <check.h>

TCase *layout_tests(void);
TCase *route_tests(void);
TCase *machine_tests(void);

#endif
