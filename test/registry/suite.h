/* SPDX-License-Identifier: BSD-2-Clause */
/* The registry's Check suites. Each test runs in a process of its own, in an empty directory. */
#ifndef TEST_REGISTRY_SUITE_H
#define TEST_REGISTRY_SUITE_H

#include "base/util.h"

#include <check.h>

TCase *conf_tests(void);
TCase *discovery_tests(void);
TCase *open_tests(void);
TCase *handle_tests(void);

/* The path of the mock provider; mock.c lists the parameters that it obeys. */
extern const char *mock_library;

/* Makes the directories on the way, too. */
void write_file(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds a line to the dat.conf that the registry will read. `key` is fields 1 to 4. */
void add_line(const char *key, const char *library, const char *params);
void add_mock(const char *name, const char *params);

DAT_RETURN try_open(const char *name, DAT_IA_HANDLE *ia);
DAT_IA_HANDLE must_open(const char *name);
void must_close(DAT_IA_HANDLE ia);
bool mock_is_loaded(void);

#endif
