/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of each way to move data, and of learning that it has moved. */
#include "check.h"

#include <dat2/dat_ng_extensions.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

static void transfer_unaligned(struct end *end, enum operation operation, long size)
{
	end->offset = 1 + end->seed % MAX_OFFSET;
	transfer(end, operation, size, 1);
}

/*
 * Small sizes, where inline limits lie, and then those on both sides of the powers of two and their
 * halves, where packet limits do.
 */
static void sweep_sizes(struct end *end, enum operation operation)
{
	const DAT_IA_ATTR *attr = &end->adapter.attr;
	long largest = agree(end, MIN(MIN(attr->max_message_size, attr->max_rdma_size),
				      MIN(end->memory, end->effort.sweep)));

	prepare_transfers(end, &small_endpoint, largest + MAX_OFFSET);
	for (long size = 0; size < MIN(300, largest); size += (long)end->effort.stride)
		transfer_unaligned(end, operation, size);
	for (int direction = 0; direction < 2; direction++, end->active = !end->active) {
		transfer(end, operation, 0, 0);
		for (long size = 2; size <= largest; size *= 2) {
			const long sizes[] = { size - 1, size, size + 1, size * 3 / 2,
					       size * 3 / 2 + 1 };

			for (size_t i = 0; i < TOOL_COUNT(sizes); i++)
				transfer_unaligned(end, operation, MIN(sizes[i], largest));
		}
	}
	note(end, "0 to %ld bytes, in both directions", largest);
}

static void check_send(struct end *end)
{
	sweep_sizes(end, SEND);
}

static void check_write(struct end *end)
{
	sweep_sizes(end, WRITE);
}

static void check_read(struct end *end)
{
	need_both(end, can_read(end), "RDMA read");
	sweep_sizes(end, READ);
}

/* A suppressed read, then a fenced send of what it brought. Only the send may give an event. */
static void check_flags(struct end *end)
{
	/* Too large to be copied during the post, which would come before the fence. */
	const size_t size = 4096;

	need_both(end, can_read(end), "RDMA read");
	prepare_transfers(end, &small_endpoint, 2 * size);

	DAT_LMR_TRIPLET local = buffer_head(end, size);

	if (!end->active) {
		fill_pattern(end->buffer.data, size, 0);
		tool_post_receive(end->link.ep, tool_local(&end->buffer, size, size), 0);
	}
	barrier(end);
	if (end->active) {
		tool_check(post_request(end, READ, 1, &local, 1, DAT_COMPLETION_SUPPRESS_FLAG),
			   "posting a suppressed read");
		tool_check(post_request(end, SEND, 1, &local, 2,
					DAT_COMPLETION_BARRIER_FENCE_FLAG |
						DAT_COMPLETION_SOLICITED_WAIT_FLAG),
			   "posting a fenced send");
		complete(end, end->link.evds.request, 2, size);
	} else {
		complete(end, end->link.evds.receive, 0, size);
		verify_pattern(end->buffer.data + size, size, 0);
	}
}

static void check_late_receive(struct end *end)
{
	need_both(end, !tool_lacks(&end->adapter, DAT_NG_ATTR_RNR_RETRY),
		  "retry for a missing receive");
	prepare_transfers(end, &small_endpoint, SMALL);
	if (end->active) {
		fill_pattern(end->buffer.data, SMALL, 0);
		tool_post_send(end->link.ep, buffer_head(end, SMALL));
	}
	barrier(end);
	if (end->active) {
		complete(end, end->link.evds.request, 0, SMALL);
		return;
	}
	tool_sleep(0.05);
	tool_post_receive(end->link.ep, buffer_head(end, SMALL), 0);
	receive_message(end);
}

static void check_immediate(struct end *end)
{
	need_both(end, tool_supports(&end->adapter, DAT_IB_ATTR_IMMED_DATA), "immediate data");
	sweep_sizes(end, WRITE_IMMEDIATE);
}

/* The word is the second of each buffer, and its neighbours must stay 0. */
static void verify_word(const struct end *end, uint64_t expected, const char *what)
{
	uint64_t words[3];

	memcpy(words, end->buffer.data, sizeof(words));
	if (words[1] != expected)
		tool_fail("%s %#" PRIx64 ", not %#" PRIx64, what, words[1], expected);
	if (words[0] || words[2])
		tool_fail("an atomic changed the word beside its own");
}

static void run_atomic(struct end *end, bool swap, uint64_t compare, uint64_t value, uint64_t old)
{
	DAT_LMR_TRIPLET local = tool_local(&end->buffer, sizeof(old), sizeof(old));
	DAT_RMR_TRIPLET word = { end->remote.virtual_address + sizeof(old), sizeof(old),
				 end->remote.rmr_context };
	DAT_DTO_COOKIE cookie = tool_cookie(0);
	DAT_EP_HANDLE ep = end->link.ep;

	memset(end->buffer.data + sizeof(old), 1, sizeof(old));
	tool_check(swap ? dat_ib_post_cmp_and_swap(ep, compare, value, &local, cookie, &word, 0)
			: dat_ib_post_fetch_and_add(ep, value, &local, cookie, &word, 0),
		   "posting an atomic");

	DAT_EVENT event = complete(end, end->link.evds.request, 0, sizeof(old));

	verify_kind(&event, swap ? DAT_IB_DTO_CMP_SWAP : DAT_IB_DTO_FETCH_ADD,
		    swap ? DAT_IB_CMP_AND_SWAP : DAT_IB_FETCH_AND_ADD);
	verify_word(end, old, "an atomic returned");
}

/* The word starts at 0. Some devices swap its bytes, which shows as a wrong value at the target. */
static void check_atomic(struct end *end, bool swap)
{
	const uint64_t step = 0xf102030480706050; /* with a carry out of each half */

	need_both(end,
		  tool_supports(&end->adapter,
				swap ? DAT_IB_ATTR_CMP_AND_SWAP : DAT_IB_ATTR_FETCH_AND_ADD),
		  "atomics");
	prepare_transfers(end, &small_endpoint, SMALL);
	for (uint64_t old = 0; end->active && old != 3 * step; old += step)
		run_atomic(end, swap, old, swap ? old + step : step, old);
	if (end->active && swap)
		run_atomic(end, true, 1, 2, 3 * step);
	barrier(end);
	if (!end->active)
		verify_word(end, 3 * step, "the target's word holds");
}

static void check_fetch_add(struct end *end)
{
	check_atomic(end, false);
}

static void check_compare_swap(struct end *end)
{
	check_atomic(end, true);
}

/* Each end sends from the start of its buffer, and receives after that. An odd size has room to
 * spare. */
static void exchange_datagrams(struct end *end, DAT_IB_ADDR_HANDLE *to, long size)
{
	struct tool_link *link = &end->link;

	note(end, "%ld bytes, in both directions", size);
	fill_pattern(end->buffer.data, size, ++end->seed);
	tool_post_receive(link->ep, tool_local(&end->buffer, size, TOOL_GRH_SIZE + size + size % 2),
			  0);
	barrier(end);
	tool_post_datagram(link->ep, buffer_head(end, size), to);
	tool_complete(&link->waiter, link->evds.request, "sending a datagram");
	complete(end, link->evds.receive, 0, TOOL_GRH_SIZE + size);
	verify_pattern(end->buffer.data + size + TOOL_GRH_SIZE, size, end->seed);
}

static void check_datagrams(struct end *end)
{
	need_both(end, tool_supports(&end->adapter, DAT_IB_ATTR_UD), "datagrams");

	long mtu = agree(end, tool_mtu(&end->adapter));
	struct tool_link *link = &end->link;

	end->buffer = tool_buffer(&end->scope, mtu + TOOL_GRH_SIZE + mtu);
	*link = tool_link(&end->scope, &(struct tool_shape){ .datagram_size = mtu });

	DAT_EVENT established = connect_link(end, link);
	DAT_IB_ADDR_HANDLE to = tool_extension_data(&established).remote_ah;

	exchange_datagrams(end, &to, SMALL);
	for (long size = 2; size < mtu; size *= 2) {
		exchange_datagrams(end, &to, size - 1);
		exchange_datagrams(end, &to, size);
	}
	exchange_datagrams(end, &to, mtu - 1);
	exchange_datagrams(end, &to, mtu);
}

/* No attribute promises this, and many devices cannot do it. */
static void grow_srq(struct end *end, DAT_SRQ_HANDLE srq)
{
	DAT_RETURN ret = dat_srq_resize(srq, 8);

	if (DAT_GET_TYPE(ret) == DAT_MODEL_NOT_SUPPORTED)
		note(end, "the device cannot resize it");
	else
		tool_check(ret, "dat_srq_resize");
}

/* A message takes the only buffer, which crosses the low watermark. Then the endpoint drains. */
static void check_srq(struct end *end)
{
	need_both(end, end->adapter.provider.srq_supported, "shared receive queues");

	struct tool_shape shape = { .srq = tool_srq(&end->scope, 4) };
	struct tool_link *link = &end->link;

	prepare_transfers(end, &shape, SMALL);

	DAT_LMR_TRIPLET local = buffer_head(end, SMALL);

	TOOL_CALL(dat_srq_post_recv, shape.srq, 1, &local, tool_cookie(0));
	grow_srq(end, shape.srq);
	if (end->adapter.provider.srq_watermarks_supported)
		TOOL_CALL(dat_srq_set_lw, shape.srq, 1);
	barrier(end);
	if (end->active) {
		fill_pattern(end->buffer.data, SMALL, 0);
		tool_send(link, local, "a send to the SRQ");
	} else {
		receive_message(end);
		if (end->adapter.provider.srq_watermarks_supported)
			tool_expect(&link->waiter, end->adapter.async_evd, DAT_NG_WATERMARK_EVENT,
				    "the low watermark");
	}
	barrier(end);
	tool_disconnect(link, end->active);
	tool_expect(&link->waiter, end->adapter.async_evd, DAT_ASYNC_ERROR_EP_BROKEN,
		    "the event that says that the endpoint has left the SRQ");
}

/* The receiver sleeps in poll() on a CNO's descriptor, which needs the device's interrupt. */
static void check_notification(struct end *end)
{
	struct pollfd readable = { .events = POLLIN };
	DAT_CNO_HANDLE cno;

	prepare_transfers(end, &small_endpoint, SMALL);
	TOOL_CALL(dat_cno_fd_create, end->adapter.ia, &readable.fd, &cno);
	tool_own(&end->scope, DAT_HANDLE_TYPE_CNO, cno);
	TOOL_CALL(dat_evd_modify_cno, end->link.evds.receive, cno);
	prepare_message(end);
	if (end->active) {
		tool_sleep(0.02);
		tool_send(&end->link, buffer_head(end, SMALL), "a send");
		return;
	}
	if (poll(&readable, 1, (int)tool_timeout * 1000) != 1)
		tool_fail("the CNO's descriptor did not become readable in %ld s", tool_timeout);
	receive_message(end);
}

static void check_counters(struct end *end)
{
	DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];

	need_both(end, tool_supports(&end->adapter, DAT_IB_ATTR_COUNTERS), "counters");
	prepare_transfers(end, &small_endpoint, SMALL);
	transfer(end, SEND, SMALL, 1);
	tool_check(dat_ib_query_counters(end->link.ep, DCNT_EP_ALL_COUNTERS, counters, 0),
		   "dat_ib_query_counters");

	uint64_t bytes = counters[end->active ? DCNT_EP_POST_SEND_DATA : DCNT_EP_RECV_DATA];

	if (bytes != SMALL)
		tool_fail("the endpoint counted %" PRIu64 " bytes", bytes);
	note(end, "bytes sent and received");
}

const struct check operation_checks[] = {
	{ "send", check_send },
	{ "RDMA write", check_write },
	{ "RDMA read", check_read },
	{ "suppress, fence and solicit", check_flags },
	{ "send before its receive", check_late_receive },
	{ "write with immediate data", check_immediate },
	{ "fetch-and-add", check_fetch_add },
	{ "compare-and-swap", check_compare_swap },
	{ "datagrams", check_datagrams },
	{ "shared receive queue", check_srq },
	{ "notification", check_notification },
	{ "counters", check_counters },
	{ 0 },
};
