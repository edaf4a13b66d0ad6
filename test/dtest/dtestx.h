/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a dtestx run. */
#ifndef TEST_DTEST_DTESTX_H
#define TEST_DTEST_DTESTX_H

#include "dtest/common.h"

enum {
	SERVER_QUALIFIER = 31112,
	CLIENT_QUALIFIER = 31111,
};

struct dtestx {
	long size, endpoints;
	bool datagrams, use_all, print_counters;
};

/* Listens on this end's qualifier if the test needs that, and exchanges addresses with the peer. */
DAT_EVD_HANDLE listen_and_meet(const struct dtestx *test);
void print_counters(const struct dtestx *test, DAT_HANDLE handle, int all);

void test_connected(const struct dtestx *test);
void test_datagrams(const struct dtestx *test);

#endif
