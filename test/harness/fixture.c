/* SPDX-License-Identifier: BSD-2-Clause */
/* The fixture's objects, connections and posts. */
#include "fixture.h"
#include "harness/payload.h"

#include <stdlib.h>

#ifdef WITH_DAT_1_2
#define VA_TYPE
#define TRIPLET(address, length, key) key, 0xa5a5a5a5, address, length /* with junk for padding */
#else
#define VA_TYPE DAT_VA_TYPE_VA,
#define TRIPLET(address, length, key) address, (DAT_SEG_LENGTH)(length), key
#endif

void side_open_bare(struct side *side)
{
	if (side->host)
		MUST(side->host->open_ia(&side->async_evd, &side->ia));
	else
		MUST(dat_ia_open(ia_name, 8, &side->async_evd, &side->ia));
	MUST(dat_ia_query(side->ia, NULL, DAT_IA_FIELD_ALL, &side->limits, 0, NULL));
	MUST(dat_pz_create(side->ia, &side->pz));
}

void side_open(struct side *side)
{
	if (side->ia)
		return;
	side_open_bare(side);
	side->cr_evd = make_evd(side, CM_EVENTS, DAT_EVD_CR_FLAG);
	side->connect_evd = make_evd(side, CM_EVENTS, DAT_EVD_CONNECTION_FLAG);
	side->recv_evd = make_evd(side, DTO_EVENTS, DAT_EVD_DTO_FLAG);
	side->request_evd = make_evd(side, DTO_EVENTS, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	side->buffer = make_buffer(side, BUFFER_SIZE, EVERY_RIGHT);
}

void side_close(struct side *side)
{
	if (side->ia)
		OK(dat_ia_close(side->ia, DAT_CLOSE_ABRUPT_FLAG));
	while (side->buffers) {
		struct buffer *buffer = side->buffers;

		side->buffers = buffer->next;
		if (!side->host)
			payload_free(buffer->allocation);
		free(buffer);
	}
	*side = (struct side){ .host = side->host };
}

void side_listen(struct side *side)
{
	side_open(side);
	if (!side->psp)
		MUST(dat_psp_create_any(side->ia, &side->qualifier, side->cr_evd,
					DAT_PSP_CONSUMER_FLAG, &side->psp));
}

void side_listen_on(struct side *side, DAT_CONN_QUAL qualifier)
{
	side_open(side);
	side->qualifier = qualifier;
	MUST(dat_psp_create(side->ia, qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &side->psp));
}

struct target target_of(const struct side *side)
{
	const struct sockaddr *own = side->limits.ia_address_ptr;
	struct target target = { .qualifier = side->qualifier };

	memcpy(&target.address, own,
	       own->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(target.address));
	return target;
}

DAT_CONN_QUAL free_qualifier(struct side *side)
{
	DAT_CONN_QUAL qualifier = 0;
	DAT_PSP_HANDLE psp = NULL;

	side_open(side);
	OK(dat_psp_create_any(side->ia, &qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp));
	OK(dat_psp_free(psp));
	return qualifier;
}

DAT_EVD_HANDLE make_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd = NULL;

	MUST(dat_evd_create(side->ia, length, NULL, flags, &evd));
	return evd;
}

DAT_EP_ATTR usual_attr(void)
{
	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_recv_dtos = DEPTH,
		.max_request_dtos = DEPTH,
		.max_recv_iov = 4,
		.max_request_iov = 4,
		.max_rdma_read_in = READS,
		.max_rdma_read_out = READS,
#ifdef WITH_DAT_1_2
		.max_mtu_size = BUFFER_SIZE,
		.max_rdma_size = BUFFER_SIZE,
#endif
	};
}

DAT_EP_HANDLE make_ep(const struct side *side, DAT_EP_ATTR attr)
{
	return make_ep_with(side, &attr);
}

DAT_EP_HANDLE make_ep_with(const struct side *side, const DAT_EP_ATTR *attr_or_null)
{
	DAT_EP_HANDLE ep = NULL;

	MUST(dat_ep_create(side->ia, side->pz, side->recv_evd, side->request_evd, side->connect_evd,
			   attr_or_null, &ep));
	return ep;
}

DAT_EP_STATE state_of(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param = { .ep_state = DAT_EP_STATE_RESERVED };

#ifdef WITH_DAT_1_2
	OK(dat_ep_get_status(ep, &param.ep_state, NULL, NULL));
#else
	OK(dat_ep_query(ep, DAT_EP_FIELD_EP_STATE, &param));
#endif
	return param.ep_state;
}

void register_buffer(const struct side *side, struct buffer *buffer, DAT_PZ_HANDLE pz,
		     unsigned rights)
{
	buffer->address_shift = side->host ? side->host->address_shift : 0;

	DAT_REGION_DESCRIPTION where = { .for_va = (void *)(uintptr_t)address_in(buffer, 0) };

	MUST(dat_lmr_create(side->ia, DAT_MEM_TYPE_VIRTUAL, where, buffer->size, pz, rights,
			    VA_TYPE & buffer->lmr, &buffer->local_key, &buffer->remote_key, NULL,
			    NULL));
}

void free_and_query(const struct side *side, DAT_EVD_HANDLE evd)
{
	static uint8_t bytes[8];
	struct buffer region = { .bytes = bytes, .size = sizeof(bytes) };
	DAT_EVD_PARAM param;

	register_buffer(side, &region, side->pz, EVERY_RIGHT);
	OK(dat_lmr_free(region.lmr));
	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
}

struct buffer *make_buffer(struct side *side, size_t size, unsigned rights)
{
	struct buffer *buffer = malloc(sizeof(*buffer));
	uint8_t *bytes = side->host ? side->host->allocate(size) : payload_alloc(size);

	REQUIRE(buffer && bytes);
	*buffer = (struct buffer){
		.bytes = bytes, .size = size, .next = side->buffers, .allocation = bytes
	};
	side->buffers = buffer;
	register_buffer(side, buffer, side->pz, rights);
	return buffer;
}

DAT_VADDR address_in(const struct buffer *buffer, size_t offset)
{
	return (uintptr_t)buffer->bytes + buffer->address_shift + offset;
}

DAT_LMR_TRIPLET local_at(const struct buffer *buffer, size_t offset, DAT_VLEN length)
{
	return (DAT_LMR_TRIPLET){ TRIPLET(address_in(buffer, offset), length, buffer->local_key) };
}

DAT_RMR_TRIPLET remote_at(const struct buffer *buffer, size_t offset, DAT_VLEN length)
{
	return (DAT_RMR_TRIPLET){ TRIPLET(address_in(buffer, offset), length, buffer->remote_key) };
}

/* ThreadSanitizer ignores payload anyway, and checking it would take most of a run. */
#define PAYLOAD_ONLY __attribute__((no_sanitize_thread))

PAYLOAD_ONLY static uint64_t pattern_word(size_t offset, unsigned seed)
{
	uint64_t word = (offset + ((uint64_t)seed << 32) + 1) * 0x9e3779b97f4a7c15;

	return (word ^ word >> 29) | 0x0101010101010101;
}

PAYLOAD_ONLY void fill(void *bytes, size_t size, unsigned seed)
{
	size_t whole = size & ~(size_t)7;
	uint64_t last = pattern_word(whole, seed);

	for (size_t i = 0; i < whole; i += 8)
		memcpy((char *)bytes + i, &(uint64_t){ pattern_word(i, seed) }, 8);
	memcpy((char *)bytes + whole, &last, size - whole);
}

PAYLOAD_ONLY bool holds(const void *bytes, size_t size, unsigned seed)
{
	size_t whole = size & ~(size_t)7;
	uint64_t last = pattern_word(whole, seed);

	for (size_t i = 0; i < whole; i += 8)
		if (memcmp((const char *)bytes + i, &(uint64_t){ pattern_word(i, seed) }, 8) != 0)
			return false;
	return !memcmp((const char *)bytes + whole, &last, size - whole);
}

bool is_junk(const void *bytes, size_t size)
{
	const uint8_t *first = bytes;

	return *first == JUNK && !memcmp(first, first + 1, size - 1);
}

bool is_zero(const void *bytes, size_t size)
{
	const char *first = bytes;

	return !size || (!*first && !memcmp(first, first + 1, size - 1));
}

DAT_RETURN connect_to(DAT_EP_HANDLE ep, const struct side *server, DAT_CONN_QUAL qualifier)
{
	return dat_ep_connect(ep, server->limits.ia_address_ptr, qualifier, event_timeout, 0, NULL,
			      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

DAT_RETURN connect_to_target(DAT_EP_HANDLE ep, const struct target *target, DAT_TIMEOUT timeout)
{
	return dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&target->address, target->qualifier, timeout,
			      0, NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

void start_connect(DAT_EP_HANDLE ep, struct side *server)
{
	side_listen(server);
	OK(connect_to(ep, server, server->qualifier));
}

static void establish(const struct side *client, DAT_EP_HANDLE client_ep, const struct side *server,
		      DAT_EP_HANDLE server_ep)
{
	OK(dat_cr_accept(expect_request(server), server_ep, 0, NULL));
	if (client)
		expect_connection(client, client_ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(server, server_ep, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void accept_next(const struct side *server)
{
	establish(NULL, NULL, server, server->ep);
}

void finish_connect(const struct side *client, const struct side *server)
{
	establish(client, client->ep, server, server->ep);
}

void connect_eps(struct side *client, DAT_EP_HANDLE client_ep, struct side *server,
		 DAT_EP_HANDLE server_ep)
{
	start_connect(client_ep, server);
	establish(client, client_ep, server, server_ep);
}

void side_prepare(struct side *side, struct side *peer, DAT_EP_ATTR attr)
{
	side_open(side);
	if (!side->ep)
		side->ep = make_ep(side, attr);
	side->peer = peer;
}

void connect_pair(struct side *client, struct side *server)
{
	side_prepare(client, server, usual_attr());
	side_prepare(server, client, usual_attr());
	connect_eps(client, client->ep, server, server->ep);
}

static void discard_ep(struct side *side)
{
	OK(dat_ep_free(side->ep));
	side->ep = NULL;
	drain(side->connect_evd);
	drain(side->recv_evd);
	drain(side->request_evd);
}

void reconnect_pair(struct side *client, struct side *server)
{
	discard_ep(client);
	discard_ep(server);
	connect_pair(client, server);
}

DAT_DTO_COOKIE cookie_of(uint64_t number)
{
	return (DAT_DTO_COOKIE){ .as_64 = number };
}

DAT_RETURN post_on(struct side *side, struct post post)
{
	DAT_DTO_COOKIE cookie = cookie_of(post.cookie);
	DAT_EP_HANDLE ep = side->ep;

	switch (post.operation) {
	case DAT_DTO_SEND:
		return dat_ep_post_send(ep, post.count, post.iov, cookie, post.flags);
	case DAT_DTO_RECEIVE:
		return dat_ep_post_recv(ep, post.count, post.iov, cookie, post.flags);
	case DAT_DTO_RDMA_WRITE:
		return dat_ep_post_rdma_write(ep, post.count, post.iov, cookie, &post.remote,
					      post.flags);
	case DAT_DTO_RDMA_READ:
		return dat_ep_post_rdma_read(ep, post.count, post.iov, cookie, &post.remote,
					     post.flags);
#ifndef WITH_DAT_1_2
	case DAT_IB_DTO_RDMA_WRITE_IMMED:
		return dat_ib_post_rdma_write_immed(ep, post.count, post.iov, cookie, &post.remote,
						    post.cookie, post.flags);
	case DAT_IB_DTO_FETCH_ADD:
		return dat_ib_post_fetch_and_add(ep, 1, post.iov, cookie, &post.remote, post.flags);
	case DAT_IB_DTO_CMP_SWAP:
		return dat_ib_post_cmp_and_swap(ep, 0, 1, post.iov, cookie, &post.remote,
						post.flags);
	case DAT_IB_DTO_SEND_UD:
		return dat_ib_post_send_ud(ep, post.count, post.iov, &side->peer_ah, cookie,
					   post.flags);
#endif
	default:
		FAIL("operation %d cannot be posted", post.operation);
	}
}

DAT_RETURN post_flagged(struct side *side, int operation, size_t offset, DAT_VLEN length,
			uint64_t cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET segment = local_at(side->buffer, offset, length);
	struct post post = { operation, length > 0, length ? &segment : NULL, .cookie = cookie,
			     .flags = flags };

	if (side->peer && side->peer->buffer)
		post.remote = remote_at(side->peer->buffer, offset, length);
	return post_on(side, post);
}

DAT_RETURN post(struct side *side, int operation, size_t offset, DAT_VLEN length, uint64_t cookie)
{
	return post_flagged(side, operation, offset, length, cookie, DAT_COMPLETION_DEFAULT_FLAG);
}

void exchange(struct side *from, struct side *to, size_t length)
{
	static _Thread_local unsigned serial = 1000;
	unsigned seed = serial++;
	uint64_t receive = UINT64_MAX - seed, send = GIB_4 + seed; /* cookies have 64 bits */

	fill(from->buffer->bytes, length, seed);
	OK(post(to, DAT_DTO_RECEIVE, 0, to->buffer->size, receive));
	OK(post(from, DAT_DTO_SEND, 0, length, send));
	expect_done(to, DAT_DTO_RECEIVE, length, receive);
	REQUIRE(holds(to->buffer->bytes, length, seed));
	expect_done(from, DAT_DTO_SEND, length, send);
}
