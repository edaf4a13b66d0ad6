/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the DAT 1.2 tests share. They include only the DAT 1.2 headers, as a program would, so they
 * cannot use the conformance suite's fixture. Each test runs in a process of its own.
 */
#ifndef TEST_DAT12_SUITE_H
#define TEST_DAT12_SUITE_H

#include "harness/peer.h"
#include "harness/require.h"

#include <check.h>
#include <dat/udat.h>
#include <stdlib.h>
#include <string.h>

#define GIB_4 (UINT64_C(1) << 32)

enum {
	BUFFER_SIZE = 1 << 20,
	DEPTH = 8,
};

/* Declares an output that is full of junk, and is followed by bytes that no call may touch. */
#define GUARDED(type, name)                                                                        \
	struct {                                                                                   \
		type value;                                                                        \
		uint8_t guard[GUARD_SIZE];                                                         \
	} name;                                                                                    \
	memset(&(name), JUNK, sizeof(name))
#define GUARD_HOLDS(name) REQUIRE(is_junk((name).guard, GUARD_SIZE))

enum {
	JUNK = 0xa5,
	GUARD_SIZE = 128,
};

bool is_junk(const void *bytes, size_t size);

/* Defines a test that runs on the adapter, or on the provider in scripted.c. */
#define TEST(name) TEST_IN(adapter_tests, name)
#define SCRIPTED_TEST(name) TEST_IN(scripted_tests, name)
#define TEST_IN(tcase, name)                                                                       \
	static void name##_body(void);                                                             \
	START_TEST(name)                                                                           \
	{                                                                                          \
		name##_body();                                                                     \
	}                                                                                          \
	END_TEST                                                                                   \
	__attribute__((constructor)) static void name##_add(void)                                  \
	{                                                                                          \
		tcase_add_test(tcase(), name);                                                     \
	}                                                                                          \
	static void name##_body(void)

TCase *adapter_tests(void);
TCase *scripted_tests(void);

/* An open adapter with one of everything. */
struct side {
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE async_evd, cr_evd, connect_evd, recv_evd, request_evd;
	DAT_PSP_HANDLE psp;
	DAT_CONN_QUAL qualifier;
	DAT_EP_HANDLE ep;
	uint8_t *bytes;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;
};

/* `a` connects and `b` listens. Both are closed after each test. */
extern struct side a, b;

/* Opens the adapter, listens, and makes an endpoint with usual_attr(). */
void side_open(struct side *side);
void side_close(struct side *side);
void open_both(void);

DAT_EP_ATTR usual_attr(void);
DAT_EP_HANDLE make_ep(const struct side *side, const DAT_EP_ATTR *attr);
void replace_ep(struct side *side, const DAT_EP_ATTR *attr);
DAT_EVD_HANDLE make_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags);
DAT_EP_STATE state_of(DAT_EP_HANDLE ep);
/* A qualifier on which nobody listens. */
DAT_CONN_QUAL free_qualifier(const struct side *side);

/* These start or finish a connection from an endpoint of `a` to one of `b`. */
void start_connect(DAT_EP_HANDLE ep, DAT_CONN_QUAL qualifier);
DAT_CR_HANDLE expect_request(void);
void finish_connect(DAT_EP_HANDLE active, DAT_EP_HANDLE passive);
/* Opens both sides if need be, and connects their endpoints. */
void connect_pair(void);

/* Ranges of a side's buffer. The padding is junk. */
DAT_LMR_TRIPLET local_at(const struct side *side, size_t offset, DAT_VLEN length);
DAT_RMR_TRIPLET remote_at(const struct side *side, size_t offset, DAT_VLEN length);
DAT_DTO_COOKIE cookie_of(uint64_t number);
DAT_RETURN post_send(const struct side *side, size_t offset, DAT_VLEN length, uint64_t cookie);
DAT_RETURN post_recv(const struct side *side, size_t offset, DAT_VLEN length, uint64_t cookie);
void fill(uint8_t *bytes, size_t size, unsigned seed);
/* Sends one message, and checks its bytes and both completions. */
void exchange(const struct side *from, const struct side *to, size_t length);

#define DTO(event) ((event).event_data.dto_completion_event_data)
#define CONNECTION(event) ((event).event_data.connect_event_data)
#define ARRIVAL(event) ((event).event_data.cr_arrival_event_data)
#define ASYNC(event) ((event).event_data.asynch_error_event_data)

/* Each of these also checks that nothing was written past the event. */
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);
/* Uses dat_evd_dequeue() alone. */
DAT_EVENT poll_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);
DAT_EVENT expect_done(DAT_EVD_HANDLE evd, DAT_VLEN length, uint64_t cookie);
void expect_empty(DAT_EVD_HANDLE evd);

/* Runs a function in another process, whose adapter is `a`, once `b` listens in this one. */
pid_t start_client(void (*client)(void));

#endif
