/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * dtestx on a connection: immediate data, compare-and-swap and fetch-and-add.
 *
 * No message separates the steps, and uDAPL 2.1's dtestx simply sleeps between them. We instead
 * wait for the expected values in the peer's word and in our own, which works with that program and
 * also with a slow peer.
 */
#include "dtest/dtestx.h"

#include <inttypes.h>

/* The operands of one end. The client's compare matches, and the server's does not. */
struct part {
	uint32_t immediate;
	uint64_t before_swap, compare, swap, after_swap;
	/* The word's value before fetch-and-add. The peer adds this same value to it twice. */
	uint64_t before_add;
};

static const struct part client_part = { 0x7777, 0x54321, 0x12345, 0x98765, 0x54321, 0x100 };
static const struct part server_part = { 0x1111, 0x12345, 0x654321, 0x6789a, 0x98765, 0x10 };

struct connection {
	const struct part *ours, *theirs;
	struct tool_link link;
	struct tool_buffer local, exposed, inbox;
	DAT_RMR_TRIPLET remote;
};

static void post_receives(void *argument)
{
	const struct connection *conn = argument;

	/* For the triplet, and for the immediate data. */
	for (int i = 0; i < 2; i++)
		tool_post_receive(conn->link.ep, tool_local(&conn->inbox, 0, conn->inbox.size), i);
}

static void join(const struct dtestx *test, struct connection *conn)
{
	static const uint8_t index[INDEX_SIZE];
	DAT_EVD_HANDLE requests = listen_and_meet(test);
	DAT_CR_PARAM param;

	if (self.client) {
		tool_connect(&conn->link, &(struct tool_dest){ .address = self.peer,
							       .qualifier = SERVER_QUALIFIER,
							       .data = index,
							       .size = INDEX_SIZE,
							       .repost = post_receives,
							       .argument = conn });
	} else {
		DAT_CR_HANDLE request = tool_request(&conn->link.waiter, requests, &param);

		parse_index(param.private_data, param.private_data_size, 1);
		tool_accept(&conn->link, request, index, INDEX_SIZE);
	}
	end_print("CONNECTED");

	put_triplet(conn->local.data, tool_remote(&conn->exposed));
	tool_send(&conn->link, tool_local(&conn->local, 0, TRIPLET_SIZE), "sending our address");
	tool_receive(&conn->link, TRIPLET_SIZE, "the peer's buffer address");
	conn->remote = parse_triplet(conn->inbox.data, test->size);
}

static void complete_extension(struct connection *conn, DAT_EVD_HANDLE evd, size_t size,
			       DAT_IB_EXT_TYPE type, const char *what)
{
	DAT_EVENT event = tool_complete_bytes(&conn->link.waiter, evd, size, what);
	DAT_IB_EXTENSION_EVENT_DATA data = tool_extension_data(&event);

	if ((int)event.event_number != DAT_IB_DTO_EVENT || data.type != type)
		tool_fail("%s: completed as another operation", what);
	if (type == DAT_IB_RDMA_WRITE_IMMED_DATA && data.val.immed.data != conn->theirs->immediate)
		tool_fail("%s: %#x where %#x was due", what, data.val.immed.data,
			  conn->theirs->immediate);
}

static void write_immediate(struct connection *conn)
{
	size_t size = conn->local.size;
	DAT_LMR_TRIPLET source = tool_local(&conn->local, 0, size);

	put_label(&conn->local, "write");
	tool_check(dat_ib_post_rdma_write_immed(conn->link.ep, 1, &source, tool_cookie(0),
						&conn->remote, conn->ours->immediate,
						DAT_COMPLETION_DEFAULT_FLAG),
		   "dat_ib_post_rdma_write_immed");
	complete_extension(conn, conn->link.evds.request, size, DAT_IB_RDMA_WRITE_IMMED,
			   "RDMA write with immediate data");
	complete_extension(conn, conn->link.evds.receive, size, DAT_IB_RDMA_WRITE_IMMED_DATA,
			   "the peer's immediate data");
	printf(" RDMA_WRITE_WITH_IMMEDIATE_DATA test - PASSED\n");
}

static uint64_t load(const struct tool_buffer *buffer)
{
	return __atomic_load_n((uint64_t *)buffer->data, __ATOMIC_ACQUIRE);
}

static void set_own_word(struct connection *conn, uint64_t value)
{
	__atomic_store_n((uint64_t *)conn->exposed.data, value, __ATOMIC_RELEASE);
}

static uint64_t own_word(struct connection *conn)
{
	return load(&conn->exposed);
}

/* Uses an RDMA read, because an atomic operation could undo a store that the peer's CPU makes. */
static uint64_t peer_word(struct connection *conn)
{
	DAT_LMR_TRIPLET sink = tool_local(&conn->local, 0, sizeof(uint64_t));

	TOOL_CALL(dat_ep_post_rdma_read, conn->link.ep, 1, &sink, tool_cookie(0), &conn->remote,
		  DAT_COMPLETION_DEFAULT_FLAG);
	tool_complete(&conn->link.waiter, conn->link.evds.request, "reading the peer's word");
	return load(&conn->local);
}

static void check_word(const char *what, uint64_t value, uint64_t due)
{
	if (value != due)
		tool_fail("%s is %#" PRIx64 " where %#" PRIx64 " was due", what, value, due);
}

static void await_word(struct connection *conn, uint64_t (*look)(struct connection *), uint64_t due)
{
	double deadline = tool_now() + (double)tool_timeout * 1e6;
	DAT_EP_STATE state = DAT_EP_STATE_CONNECTED;
	uint64_t value;

	while ((value = look(conn)) != due && state == DAT_EP_STATE_CONNECTED &&
	       tool_now() < deadline) {
		tool_sleep(0.005);
		TOOL_CALL(dat_ep_get_status, conn->link.ep, &state, NULL, NULL);
	}
	check_word(look == own_word ? "our word" : "the peer's word", value, due);
}

static void complete_atomic(struct connection *conn, DAT_IB_EXT_TYPE type, uint64_t old)
{
	complete_extension(conn, conn->link.evds.request, sizeof(uint64_t), type,
			   type == DAT_IB_CMP_AND_SWAP ? "compare-and-swap" : "fetch-and-add");
	check_word("the value that an atomic returned", load(&conn->local), old);
}

static void compare_and_swap(struct connection *conn)
{
	DAT_LMR_TRIPLET result = tool_local(&conn->local, 0, sizeof(uint64_t));

	set_own_word(conn, conn->ours->before_swap);
	await_word(conn, peer_word, conn->theirs->before_swap);
	/* Change the buffer, so that the check passes only if the operation returns the value. */
	conn->local.data[0] = (uint8_t)~conn->local.data[0];
	tool_check(dat_ib_post_cmp_and_swap(conn->link.ep, conn->ours->compare, conn->ours->swap,
					    &result, tool_cookie(0), &conn->remote,
					    DAT_COMPLETION_DEFAULT_FLAG),
		   "dat_ib_post_cmp_and_swap");
	complete_atomic(conn, DAT_IB_CMP_AND_SWAP, conn->theirs->before_swap);

	/* The server's swap changes nothing, so only its next step shows that it has finished. */
	if (self.client && tool_supports(&self.adapter, DAT_IB_ATTR_FETCH_AND_ADD))
		await_word(conn, peer_word, server_part.before_add);
	await_word(conn, own_word, conn->ours->after_swap);
	printf(" CMP_SWAP test - PASSED\n");
}

static void fetch_and_add(struct connection *conn)
{
	DAT_LMR_TRIPLET result = tool_local(&conn->local, 0, sizeof(uint64_t));
	uint64_t addend = conn->theirs->before_add;

	set_own_word(conn, conn->ours->before_add);
	await_word(conn, peer_word, addend);
	for (uint64_t times = 1; times <= 2; times++) {
		tool_check(dat_ib_post_fetch_and_add(conn->link.ep, addend, &result, tool_cookie(0),
						     &conn->remote, DAT_COMPLETION_DEFAULT_FLAG),
			   "dat_ib_post_fetch_and_add");
		complete_atomic(conn, DAT_IB_FETCH_AND_ADD, times * addend);
	}
	await_word(conn, own_word, 3 * conn->ours->before_add);
	printf(" FETCH_ADD test - PASSED\n");
}

/* Gives the peer a second to finish, since a disconnect would flush its last operation. */
static void disconnect(struct connection *conn)
{
	DAT_EVENT event;

	if (!tool_wait_for(&conn->link.waiter, conn->link.evds.connect, 1, &event))
		tool_disconnect(&conn->link, true);
	else if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED)
		tool_fail("disconnecting: %s", tool_event_name(event.event_number));
}

void test_connected(const struct dtestx *test)
{
	struct connection conn = {
		.ours = self.client ? &client_part : &server_part,
		.theirs = self.client ? &server_part : &client_part,
		.link = tool_link(&self.scope,
				  &(struct tool_shape){ .receives = 2, .requests = 4, .reads = 4 }),
		.local = tool_buffer(&self.scope, test->size),
		.exposed = tool_buffer(&self.scope, test->size),
		.inbox = tool_buffer(&self.scope, TRIPLET_SIZE),
	};

	post_receives(&conn);
	join(test, &conn);
	write_immediate(&conn);
	if (tool_supports(&self.adapter, DAT_IB_ATTR_CMP_AND_SWAP))
		compare_and_swap(&conn);
	if (tool_supports(&self.adapter, DAT_IB_ATTR_FETCH_AND_ADD))
		fetch_and_add(&conn);

	end_step("Disconnecting");
	disconnect(&conn);
	print_counters(test, conn.link.ep, DCNT_EP_ALL_COUNTERS);
	print_counters(test, conn.link.evds.receive, DCNT_EVD_ALL_COUNTERS);
	print_counters(test, conn.link.evds.request, DCNT_EVD_ALL_COUNTERS);
}
