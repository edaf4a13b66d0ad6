/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plays a peer to the whole provider, through a real socket, from the first byte of the handshake
 * to the close. Whatever the peer sends, it must reach only memory that it was given, every post
 * must complete exactly once, and nothing may be left behind.
 *
 * The input's first byte holds the OPTION_ bits. Each byte after it is a step, followed by the
 * step's operands. An odd step is a post of ours. The even ones are listed in enum step.
 */
#include "common/conn/conn.h"
#include "net/net.h"

#include <dat2/dat_registry.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST(condition)                                                                            \
	((condition) ? (void)0 : (fprintf(stderr, "not true: %s\n", #condition), abort()))
#define OK(call) MUST((call) == DAT_SUCCESS)
#define ALL_RIGHTS (DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

enum {
	SIZE = 4 * NET_MAX_EAGER,
	SECRET = 0xa5,
	SEGMENTS = 4,
};

enum {
	OPTION_DATAGRAM = 1,
	OPTION_ACTIVE = 2, /* we connect to the peer */
	OPTION_RESET = 4,  /* the peer ends the connection, and not we */
};

/* Bits 1 to 3 of an even step. Its high bits are a number, N. */
enum step {
	STEP_HANDSHAKE, /* a well-formed message of type N */
	STEP_MUTANT,    /* the same, with one byte replaced: two bytes of offset, and the value */
	STEP_FRAME,     /* a header, and the payload that it promises; if N is odd, its body too */
	STEP_RAW,       /* a count, and that many bytes */
	STEP_FILL,      /* 2 to the power N bytes */
	STEP_READ,      /* the peer reads all that we have sent */
	STEP_DELAY,     /* the next step's bytes arrive together with those of the step after it */
	STEP_DISCONNECT,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);

struct region {
	unsigned char *bytes;
	DAT_LMR_CONTEXT key;
};

static struct dapl_ia *core;
static DAT_IA_HANDLE ia;
static DAT_PZ_HANDLE pz;
static DAT_EVD_HANDLE evd;
static DAT_PSP_HANDLE psp;
static DAT_CONN_QUAL qualifier;
static struct region regions[3]; /* open to the peer; local only; of another zone */
static union dapl_address peer_address;
static int peer_listener;

/* Of one run. */
static DAT_EP_HANDLE ep;
static uint8_t options;
static int peer;
static int outstanding;

static void make_region(struct region *region, DAT_PZ_HANDLE zone, unsigned rights)
{
	DAT_LMR_HANDLE lmr;

	region->bytes = malloc(SIZE);
	memset(region->bytes, SECRET, SIZE);
	OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL,
			  (DAT_REGION_DESCRIPTION){ .for_va = region->bytes }, SIZE, zone, rights,
			  DAT_VA_TYPE_VA, &lmr, &region->key, NULL, NULL, NULL));
}

static void listen_as_peer(void)
{
	peer_address = core->address;
	peer_listener = socket(AF_INET, SOCK_STREAM, 0);
	MUST(bind(peer_listener, &peer_address.sa, sizeof(peer_address.in)) == 0);
	MUST(listen(peer_listener, 1) == 0);
	MUST(getsockname(peer_listener, &peer_address.sa, &(socklen_t){ sizeof(peer_address) }) ==
	     0);
}

static void set_up(void)
{
	static DAT_PROVIDER_INFO info = { "fuzz", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_TRUE };
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_PZ_HANDLE other;

	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	setenv("DAPL_DBG_TYPE", "0", 1);
	dat_provider_init(&info, "lo 0");
	OK(dat_ia_open(info.ia_name, 8, &async_evd, &ia));
	OK(dat_pz_create(ia, &pz));
	OK(dat_pz_create(ia, &other));
	OK(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG,
			  &evd));
	OK(dat_psp_create_any(ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp));
	make_region(&regions[0], pz, ALL_RIGHTS);
	make_region(&regions[1], pz, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	make_region(&regions[2], other, ALL_RIGHTS);

	/* This thread does the service thread's work, so that a run can be repeated. */
	core = ((struct dapl_object *)pz)->ia;
	dapl_ia_lock(core);
	dapl_service_stop(core);
	dapl_ia_unlock(core);
	listen_as_peer();
}

static void take_events(void)
{
	DAT_EVENT event;

	while (dat_evd_dequeue(evd, &event) == DAT_SUCCESS) {
		int number = event.event_number;
		DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;

		if (number == DAT_DTO_COMPLETION_EVENT || number == DAT_IB_DTO_EVENT)
			outstanding--;
		if ((number == DAT_CONNECTION_REQUEST_EVENT ||
		     number == DAT_IB_UD_CONNECTION_REQUEST_EVENT) &&
		    dat_cr_accept(request, ep, 0, NULL) != DAT_SUCCESS)
			OK(dat_cr_reject(request, 0, NULL));
	}
}

static void run_provider(void)
{
	for (int i = 0; i < 3; i++) {
		dapl_ia_lock(core);
		dapl_service_step(core, 0);
		dapl_ia_unlock(core);
		take_events();
	}
}

/* The provider may have closed the socket, or stopped reading it. */
static void peer_write(const void *bytes, size_t size)
{
	send(peer, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void peer_fill(size_t size)
{
	static unsigned char ones[2 * SIZE];

	if (!ones[0])
		memset(ones, 1, sizeof(ones));
	peer_write(ones, DAPL_MIN(size, sizeof(ones)));
}

/* A whole header's worth of the secret is too long to be a field that we have echoed. */
static void peer_read(void)
{
	static unsigned char bytes[SIZE];
	unsigned char secret[NET_HEADER_SIZE];
	ssize_t size;

	memset(secret, SECRET, sizeof(secret));
	while ((size = recv(peer, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0)
		MUST(!memmem(bytes, size, secret, sizeof(secret)) ||
		     memchr(regions[0].bytes, SECRET, SIZE));
}

static void write_handshake(unsigned type, const uint8_t *mutation)
{
	const struct net_handshake message = { .type = type,
					       .datagram = options & OPTION_DATAGRAM,
					       .qualifier = qualifier,
					       .data_size = 8 };
	unsigned char bytes[NET_HANDSHAKE_SIZE];

	net_handshake_encode(bytes, &message);
	if (mutation)
		bytes[(mutation[0] | mutation[1] << 8) % sizeof(bytes)] = mutation[2];
	peer_write(bytes, sizeof(bytes));
}

/* Keys 0 to 2 stand for the regions, whose addresses are then offsets, and 3 for the endpoint. */
static void write_frame(const uint8_t *input, bool with_body)
{
	unsigned char bytes[NET_HEADER_SIZE];
	struct net_header header;

	if (!net_header_decode(&header, input)) {
		peer_write(input, NET_HEADER_SIZE);
		return;
	}
	if (header.key < ARRAY_SIZE(regions)) {
		header.address += (uintptr_t)regions[header.key].bytes;
		header.key = regions[header.key].key;
	} else if (header.key == ARRAY_SIZE(regions)) {
		header.key = ((struct dapl_object *)ep)->id;
	}
	net_header_encode(bytes, &header);
	peer_write(bytes, sizeof(bytes));
	peer_fill(net_carried_size(&header) + (with_body ? net_body_size(&header) : 0));
}

static DAT_RETURN post(uint8_t step)
{
	static const uint32_t lengths[] = { 0, 8, 600, SIZE / SEGMENTS };
	const DAT_RMR_TRIPLET remote = { 0 };
	const DAT_DTO_COOKIE cookie = { 0 };
	DAT_COMPLETION_FLAGS flags = step & 0x80 ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0;
	DAT_COUNT count = step & 0x40 ? SEGMENTS : 1;
	uint32_t length = lengths[step >> 4 & 3];
	DAT_LMR_TRIPLET iov[SEGMENTS];

	for (size_t i = 0; i < SEGMENTS; i++)
		iov[i] = (DAT_LMR_TRIPLET){ (uintptr_t)regions[0].bytes + i * length, length,
					    regions[0].key };
	switch (step >> 1 & 7) {
	case 0:
		return dat_ep_post_send(ep, count, iov, cookie, flags);
	case 1:
		return dat_ep_post_rdma_write(ep, count, iov, cookie, &remote, flags);
	case 2:
		return dat_ep_post_rdma_read(ep, count, iov, cookie, &remote, flags);
	case 3:
		return dat_ib_post_fetch_and_add(ep, UINT64_C(1), iov, cookie, &remote, flags);
	default:
		return dat_ep_post_recv(ep, count, iov, cookie, 0);
	}
}

/* Takes one of the peer's steps, and returns the number of operands that it used. */
static size_t take_step(uint8_t step, const uint8_t *operands, size_t size)
{
	unsigned number = step >> 4;

	switch ((enum step)(step >> 1 & 7)) {
	case STEP_HANDSHAKE:
		write_handshake(number, NULL);
		return 0;
	case STEP_MUTANT:
		if (size >= 3)
			write_handshake(number, operands);
		return 3;
	case STEP_FRAME:
		if (size >= NET_HEADER_SIZE)
			write_frame(operands, number & 1);
		return NET_HEADER_SIZE;
	case STEP_RAW:
		if (!size)
			return 0;
		peer_write(operands + 1, DAPL_MIN(operands[0], size - 1));
		return 1 + operands[0];
	case STEP_FILL:
		peer_fill((size_t)1 << number);
		return 0;
	case STEP_READ:
		peer_read();
		return 0;
	case STEP_DISCONNECT:
		dat_ep_disconnect(ep, number & 1 ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG);
		return 0;
	default:
		return 0;
	}
}

static void begin_run(void)
{
	DAT_EP_ATTR attr = dapl_ep_default_attr(core);
	int ends[2];

	attr.max_recv_iov = attr.max_request_iov = SEGMENTS;
	if (options & OPTION_DATAGRAM)
		attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	OK(dat_ep_create(ia, pz, evd, evd, evd, &attr, &ep));
	memset(regions[0].bytes, 0, SIZE);

	if (options & OPTION_ACTIVE) {
		OK(dat_ep_connect(ep, &peer_address.sa, dapl_address_port(&peer_address),
				  DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT,
				  DAT_CONNECT_DEFAULT_FLAG));
		peer = accept(peer_listener, NULL, NULL);
		setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
		net_tcp_abort(peer); /* so that no port lingers */
		return;
	}
	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	peer = ends[0];
	dapl_ia_lock(core);
	net_accepted(psp, ends[1], &peer_address);
	dapl_ia_unlock(core);
}

static void end_run(void)
{
	peer_read();
	if (options & OPTION_RESET) {
		close(peer);
		run_provider();
	}
	dapl_ia_lock(core);
	dapl_ep_abandon(ep);
	dapl_ia_unlock(core);
	if (!(options & OPTION_RESET))
		close(peer);
	take_events();
	MUST(!outstanding);
	OK(dat_ep_free(ep));
	ep = NULL;

	for (int64_t deadline = dapl_now() + 10 * DAPL_SECOND; net_ia(core)->conn_count;) {
		MUST(dapl_now() < deadline);
		run_provider();
	}
	for (size_t i = 1; i < ARRAY_SIZE(regions); i++)
		MUST(regions[i].bytes[0] == SECRET &&
		     !memcmp(regions[i].bytes, regions[i].bytes + 1, SIZE - 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bool delayed = false;

	if (!size)
		return 0;
	if (!core)
		set_up();
	options = data[0];
	begin_run();
	for (size_t at = 1; at < size;) {
		uint8_t step = data[at++];

		if (step & 1)
			outstanding += post(step) == DAT_SUCCESS;
		else
			at += take_step(step, data + at, size - at);
		if ((step & 15) == STEP_DELAY << 1)
			delayed = true;
		else if (delayed)
			delayed = false;
		else
			run_provider();
	}
	end_run();
	return 0;
}
