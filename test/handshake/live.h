/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests of scm and ucm that need a device. The lab's handshake jobs run them. */
#ifndef TEST_HANDSHAKE_LIVE_H
#define TEST_HANDSHAKE_LIVE_H

#include "harness/fixture.h"
#include "openib_common/wire.h"

#include <check.h>

extern struct side client, server;
extern bool on_infiniband; /* under the lab's InfiniBand face */

/* An address on the lab's link that no guest has. */
#define ABSENT_HOST 0x0a6300c8

uint64_t counter_of(const struct side *side, DAT_IA_COUNTERS counter);

const char *lab_variable(const char *name);
bool is_scm(void);

/* Waits for the text on captured standard error. */
void expect_log(const char *text);

/* This node's IPv4 address and nothing more, as from a resolver. */
struct sockaddr_in own_host(void);
void start_connect_to(DAT_EP_HANDLE ep, const void *address, DAT_CONN_QUAL qualifier);
/* Connects new endpoints of `client` and `server`. */
void connect_by(const struct sockaddr_in *address, DAT_CONN_QUAL qualifier);

void add_scm_tests(TCase *tests);
void add_ucm_tests(TCase *tests);
void add_lookup_tests(TCase *tests);
void add_port_tests(TCase *tests);
void add_storm_tests(TCase *tests);

#endif
