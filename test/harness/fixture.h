/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What tests of the public API share: open adapters, connections between them, registered buffers,
 * and assertions about events. Anything unexpected fails the running test.
 *
 * It is compiled twice. With WITH_DAT_1_2 it sees only the DAT 1.2 headers, as a program would.
 */
#ifndef TEST_HARNESS_FIXTURE_H
#define TEST_HARNESS_FIXTURE_H

#include "harness/capture.h"
#include "harness/peer.h"
#include "harness/require.h"

#include <netinet/in.h>
#include <string.h>

#ifdef WITH_DAT_1_2
#include <dat/udat.h>

#define EVERY_RIGHT DAT_MEM_PRIV_ALL_FLAG

enum {
	BUFFER_SIZE = 1 << 20,
	DEPTH = 8,
	READS = 2,
	CM_EVENTS = 16,
	DTO_EVENTS = 256,
};

/* DAT 1.2 has no names for these, since its completions do not tell them apart. */
enum {
	DAT_DTO_SEND,
	DAT_DTO_RDMA_WRITE,
	DAT_DTO_RDMA_READ,
	DAT_DTO_RECEIVE,
};
#else
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_ng_extensions.h>
#include <dat2/udat.h>

#define EVERY_RIGHT (DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

enum {
	BUFFER_SIZE = 65536, /* of a side's own buffer */
	DEPTH = 64,          /* of the queues in usual_attr() */
	READS = 4,           /* that those allow at once */
	CM_EVENTS = 64,      /* the lengths of a side's EVDs */
	DTO_EVENTS = 64,
};
#endif

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define GIB_4 (UINT64_C(1) << 32)

enum {
	GRH_SIZE = 40,
	UNCHECKED_SIZE =
		200, /* a send or write this small may be copied without a look at its key */
	QUIET_PERIOD = 20 * MS, /* how long to look for something that should not happen */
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

/* Where a side listens. It can be passed to another process. */
struct target {
	struct sockaddr_in6 address;
	DAT_CONN_QUAL qualifier;
};

/* Another process, in which a side's adapter and buffers live. See conformance/remote/. */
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
#ifndef WITH_DAT_1_2
	DAT_IB_ADDR_HANDLE peer_ah;
#endif

	struct buffer *buffers;
	const struct host *host; /* NULL for this process */
};

/* A side must start zeroed. Calling any of these three a second time does nothing. */
void side_open(struct side *side);
void side_close(struct side *side);
void side_listen(struct side *side);
/* In place of side_open(): only the adapter and the zone, for a side with EVDs of its own design.
 */
void side_open_bare(struct side *side);
/* In place of side_listen(). */
void side_listen_on(struct side *side, DAT_CONN_QUAL qualifier);
struct target target_of(const struct side *side);
/* A qualifier that nothing on this host listened on a moment ago. */
DAT_CONN_QUAL free_qualifier(struct side *side);

DAT_EVD_HANDLE make_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags);
DAT_EP_ATTR usual_attr(void);
/* Makes an endpoint with the side's protection zone and EVDs. */
DAT_EP_HANDLE make_ep(const struct side *side, DAT_EP_ATTR attr);
DAT_EP_HANDLE make_ep_with(const struct side *side, const DAT_EP_ATTR *attr_or_null);
DAT_EP_STATE state_of(DAT_EP_HANDLE ep);

struct buffer *make_buffer(struct side *side, size_t size, unsigned rights);
/* Gives a buffer a new LMR, and leaves its old one alone. */
void register_buffer(const struct side *side, struct buffer *buffer, DAT_PZ_HANDLE pz,
		     unsigned rights);
/* Registers and frees a region that nothing uses, and queries the EVD. Nothing is polled. */
void free_and_query(const struct side *side, DAT_EVD_HANDLE evd);
/* The address of a byte as the adapter that registered the buffer knows it. */
DAT_VADDR address_in(const struct buffer *buffer, size_t offset);
DAT_LMR_TRIPLET local_at(const struct buffer *buffer, size_t offset, DAT_VLEN length);
DAT_RMR_TRIPLET remote_at(const struct buffer *buffer, size_t offset, DAT_VLEN length);
/* The pattern has no zero byte, and differs by seed and position. */
void fill(void *bytes, size_t size, unsigned seed);
bool holds(const void *bytes, size_t size, unsigned seed);
bool is_zero(const void *bytes, size_t size);

/* These start to connect. */
DAT_RETURN connect_to(DAT_EP_HANDLE ep, const struct side *server, DAT_CONN_QUAL qualifier);
DAT_RETURN connect_to_target(DAT_EP_HANDLE ep, const struct target *target, DAT_TIMEOUT timeout);
/* Starts to connect to the server's own service point. */
void start_connect(DAT_EP_HANDLE ep, struct side *server);
/* Accepts the server's next request on its endpoint, and waits until that is connected. */
void accept_next(const struct side *server);
/* The same, and waits for the client's endpoint too. */
void finish_connect(const struct side *client, const struct side *server);
void connect_eps(struct side *client, DAT_EP_HANDLE client_ep, struct side *server,
		 DAT_EP_HANDLE server_ep);
/* Opens the side, and makes its endpoint, unless that has been done. */
void side_prepare(struct side *side, struct side *peer, DAT_EP_ATTR attr);
/* Prepares both sides, and connects them. */
void connect_pair(struct side *client, struct side *server);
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
DAT_RETURN post_flagged(struct side *side, int operation, size_t offset, DAT_VLEN length,
			uint64_t cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN post(struct side *side, int operation, size_t offset, DAT_VLEN length, uint64_t cookie);
/* Sends one message, and checks its bytes and both completions. */
void exchange(struct side *from, struct side *to, size_t length);

#define DTO(event) ((event).event_data.dto_completion_event_data)
#define CONNECTION(event) ((event).event_data.connect_event_data)
#define ARRIVAL(event) ((event).event_data.cr_arrival_event_data)
#define ASYNC(event) ((event).event_data.asynch_error_event_data)

/* These also check that nothing was written past the event. */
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

#ifndef WITH_DAT_1_2
/* extensions.c */
DAT_PROVIDER_ATTR provider_attr(const struct side *side);
/* The value of a provider-specific attribute, or NULL. */
const char *named_attr(const DAT_PROVIDER_ATTR *attr, const char *name);
/* Whether it is "FALSE". One that is missing excuses nothing. */
bool is_denied(const DAT_PROVIDER_ATTR *provider, const char *name);
bool is_verbs_provider(const DAT_PROVIDER_ATTR *provider);

DAT_EP_ATTR datagram_attr(void);
void connect_datagram_pair(struct side *client, struct side *server);
DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT *event);
#endif

#endif
