/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What tests of the public API share: open adapters, connections between them, registered buffers,
 * and assertions about events. Anything unexpected fails the running Check test.
 */
#ifndef TEST_CONFORMANCE_FIXTURE_H
#define TEST_CONFORMANCE_FIXTURE_H

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_ng_extensions.h>
#include <dat2/udat.h>
#include <stdbool.h>
#include <stdint.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define MS 1000 /* as a DAT_TIMEOUT */
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define EVERY_RIGHT (DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

enum {
	BUFFER_SIZE = 65536, /* of a side's own buffer */
	DEPTH = 64,          /* of the queues in usual_attr() */
	GRH_SIZE = 40,
	UNCHECKED_SIZE =
		200, /* a send or write this small may be copied without a look at its key */
	QUIET_PERIOD = 20 * MS, /* how long to look for something that should not happen */
};

extern char *ia_name;             /* the adapter that side_open() opens */
extern DAT_TIMEOUT event_timeout; /* how long an expected event may take */

/*
 * Assertions. Check's own write a record each time they pass, which is too slow for a data path.
 * A failure inside the fixture names the last assertion that the test itself reached.
 */
struct place {
	const char *file;
	int line;
};

#define HERE ((struct place){ __FILE__, __LINE__ })
#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define REQUIRE(condition) ((condition) ? note_place(HERE) : FAIL("not true: %s", #condition))
#define EQUAL(got, wanted) check_equal(HERE, #got, (int64_t)(got), (int64_t)(wanted))
#define RETURNS(call, code) check_return(HERE, #call, (call), (code), ~0U)
#define OK(call) RETURNS(call, DAT_SUCCESS)
#define FAILS(call, type) check_return(HERE, #call, (call), DAT_##type, DAT_TYPE_MASK)
#define FAILS_WITH(call, type, subtype) RETURNS(call, DAT_CLASS_ERROR | DAT_##type | DAT_##subtype)
#define BAD_ARG(call, n) FAILS_WITH(call, INVALID_PARAMETER, INVALID_ARG##n)
#define BAD_HANDLE(call, kind) FAILS_WITH(call, INVALID_HANDLE, INVALID_HANDLE_##kind)
#define BAD_STATE(call, state) FAILS_WITH(call, INVALID_STATE, INVALID_STATE_##state)

/* Spins until the condition holds, making no library call of its own. */
#define EVENTUALLY(condition)                                                                      \
	for (int64_t deadline_ = now_us() + event_timeout; !(condition);)                          \
	keep_trying(HERE, #condition, deadline_)

__attribute__((noreturn, format(printf, 2, 3))) void fail_at(struct place place, const char *format,
							     ...);
void note_place(struct place place);
void check_equal(struct place place, const char *what, int64_t got, int64_t wanted);
void check_return(struct place place, const char *call, DAT_RETURN got, DAT_RETURN wanted,
		  DAT_RETURN mask);
void keep_trying(struct place place, const char *condition, int64_t deadline);
int64_t now_us(void);

/* Another process, in which a side's adapter and buffers live. See remote/remote.h. */
struct host {
	DAT_RETURN (*open_ia)(DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia);
	uint8_t *(*allocate)(size_t size);
	uintptr_t address_shift; /* added to a buffer's address here, it gives the address there */
};

/* Registered memory, zeroed and aligned to 8 bytes. It is freed when its side is closed. */
struct buffer {
	uint8_t *bytes;
	size_t size;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
	struct buffer *next;
	void *allocation;
	uintptr_t address_shift; /* that of the side which registered it */
};

/* An open adapter with one of everything. Tests may replace any member before it is used. */
struct side {
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR limits;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE async_evd, cr_evd, connect_evd, recv_evd, request_evd;
	struct buffer *buffer;

	DAT_PSP_HANDLE psp; /* from side_listen() */
	DAT_CONN_QUAL qualifier;

	DAT_EP_HANDLE ep; /* from connect_pair() or connect_datagram_pair() */
	struct side *peer;
	DAT_IB_ADDR_HANDLE peer_ah;

	struct buffer *buffers;
	const struct host *host; /* NULL for this process */
};

/* A side must start zeroed. Calling any of these three a second time does nothing. */
void side_open(struct side *side);
void side_close(struct side *side);
void side_listen(struct side *side);

DAT_PROVIDER_ATTR provider_attr(const struct side *side);
/* The value of a provider-specific attribute, or NULL. */
const char *named_attr(const DAT_PROVIDER_ATTR *attr, const char *name);

DAT_EVD_HANDLE make_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags);
DAT_EP_ATTR usual_attr(void);
DAT_EP_ATTR datagram_attr(void);
/* Makes an endpoint with the side's protection zone and EVDs. */
DAT_EP_HANDLE make_ep(const struct side *side, DAT_EP_ATTR attr);
DAT_EP_STATE state_of(DAT_EP_HANDLE ep);

struct buffer *make_buffer(struct side *side, size_t size, unsigned rights);
/* Gives a buffer a new LMR, and leaves its old one alone. */
void register_buffer(const struct side *side, struct buffer *buffer, DAT_PZ_HANDLE pz,
		     unsigned rights);
/* Registers and frees a region that nothing uses, and queries the EVD. Nothing is polled. */
void free_and_query(const struct side *side, DAT_EVD_HANDLE evd);
/* The address of a byte as the adapter that registered the buffer knows it. */
DAT_VADDR address_in(const struct buffer *buffer, size_t offset);
DAT_LMR_TRIPLET local_at(const struct buffer *buffer, size_t offset, size_t length);
DAT_RMR_TRIPLET remote_at(const struct buffer *buffer, size_t offset, size_t length);
/* The pattern has no zero byte, and differs by seed and position. */
void fill(void *bytes, size_t size, unsigned seed);
bool holds(const void *bytes, size_t size, unsigned seed);
bool is_zero(const void *bytes, size_t size);

/* Starts to connect to the server's own service point. */
void start_connect(DAT_EP_HANDLE ep, struct side *server);
void connect_eps(struct side *client, DAT_EP_HANDLE client_ep, struct side *server,
		 DAT_EP_HANDLE server_ep);
/* These open the sides, and make their endpoints, unless that has been done. */
void connect_pair(struct side *client, struct side *server);
void connect_datagram_pair(struct side *client, struct side *server);
/* Frees both endpoints, discards their events, and connects new ones. */
void reconnect_pair(struct side *client, struct side *server);

DAT_DTO_COOKIE cookie_of(uint64_t number);

/* One post of any kind but a bind. Atomics add 1, or swap 0 for 1. The immediate is the cookie. */
struct post {
	int operation; /* a DAT_DTOS or DAT_IB_DTOS */
	DAT_COUNT count;
	DAT_LMR_TRIPLET *iov;
	DAT_RMR_TRIPLET remote;
	uint64_t cookie;
	DAT_COMPLETION_FLAGS flags;
};

DAT_RETURN post_on(struct side *side, struct post post);
/* Posts a range of the side's buffer. RDMA goes to the same range of the peer's buffer. */
DAT_RETURN post_flagged(struct side *side, int operation, size_t offset, size_t length,
			uint64_t cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN post(struct side *side, int operation, size_t offset, size_t length, uint64_t cookie);
/* Sends one message, and checks its bytes and both completions. */
void exchange(struct side *from, struct side *to, size_t length);

#define DTO(event) ((event).event_data.dto_completion_event_data)
#define CONNECTION(event) ((event).event_data.connect_event_data)
#define ARRIVAL(event) ((event).event_data.cr_arrival_event_data)
#define ASYNC(event) ((event).event_data.asynch_error_event_data)
DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT *event);

DAT_EVENT next_event(DAT_EVD_HANDLE evd);
/* The same, through dat_evd_dequeue() alone. */
DAT_EVENT poll_event(DAT_EVD_HANDLE evd);
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, int number);
DAT_EVENT expect_connection(const struct side *side, DAT_EP_HANDLE ep, DAT_EVENT_NUMBER number);
/* After a fault: the side that did not find it may be told BROKEN or DISCONNECTED. */
void expect_end(const struct side *side);
DAT_CR_HANDLE expect_request(const struct side *server);
/* The next completion of the side's endpoint, on the EVD that the operation belongs to. */
DAT_EVENT expect_done(const struct side *side, int operation, size_t length, uint64_t cookie);
DAT_EVENT expect_status(DAT_EVD_HANDLE evd, DAT_DTO_COMPLETION_STATUS status, uint64_t cookie);
void expect_empty(DAT_EVD_HANDLE evd);
/* The EVD must be empty now, and still empty after QUIET_PERIOD. */
void expect_silence(DAT_EVD_HANDLE evd);
int drain(DAT_EVD_HANDLE evd);

#endif
