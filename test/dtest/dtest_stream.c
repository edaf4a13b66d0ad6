/* SPDX-License-Identifier: BSD-2-Clause */
/* dtest's streams of RDMA writes and reads. */
#include "dtest/dtest.h"

enum {
	LAST_WRITE_IMMEDIATE = 0x7777,
	/* Fills the target of a read beforehand. No label starts with this byte. */
	UNREAD = 0xee,
};

/* With -w, the last write carries immediate data if the adapter supports that. */
static bool ends_with_immediate(const struct dtest *test)
{
	return test->stream_only && self.adapter.attr.extension_supported == DAT_EXTENSION_IB;
}

static void post_write(struct dtest *test, long number, bool signalled)
{
	DAT_LMR_TRIPLET source = tool_local(&test->local, 0, test->size);
	DAT_DTO_COOKIE cookie = tool_cookie(number);

	if (number == test->count && ends_with_immediate(test))
		tool_check(dat_ib_post_rdma_write_immed(test->link.ep, 1, &source, cookie,
							&test->remote, LAST_WRITE_IMMEDIATE,
							DAT_COMPLETION_DEFAULT_FLAG),
			   "dat_ib_post_rdma_write_immed");
	else
		TOOL_CALL(dat_ep_post_rdma_write, test->link.ep, 1, &source, cookie, &test->remote,
			  signalled ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG);
}

static void write_all(struct dtest *test)
{
	/* A full send queue must contain a signalled write, or it would never drain. */
	long interval = MIN(test->signal_every, test->queue_depth);
	long posted = 0;
	long done = 0;

	test->link.waiter.grace = tool_time_for((double)interval, (double)test->size);
	while (done < test->count) {
		while (posted < test->count && posted - done < test->queue_depth) {
			posted++;
			post_write(test, posted, posted % interval == 0 || posted == test->count);
		}

		DAT_EVENT event = tool_complete_bytes(&test->link.waiter, test->link.evds.request,
						      test->size, "RDMA write");
		done = MIN(done + interval, test->count);
		if (event.event_data.dto_completion_event_data.user_cookie.as_64 != (uint64_t)done)
			tool_fail("RDMA write %ld did not complete in its turn", done);
		tool_progress("RDMA writes", done, test->count);
	}
}

static void receive_immediate(struct dtest *test)
{
	DAT_EVENT event = tool_receive(&test->link, test->size, "the peer's last RDMA write");
	DAT_IB_EXTENSION_EVENT_DATA data = tool_extension_data(&event);

	if ((int)event.event_number != DAT_IB_DTO_EVENT ||
	    data.type != DAT_IB_RDMA_WRITE_IMMED_DATA ||
	    data.val.immed.data != LAST_WRITE_IMMEDIATE)
		tool_fail("the peer's last RDMA write lacks its immediate data");
}

void stream_writes(struct dtest *test)
{
	struct tool_waiter *waiter = &test->link.waiter;
	bool writes = self.client || !test->one_way;
	bool is_written = !self.client || !test->one_way;

	end_step("Streaming RDMA writes");
	put_label(&test->local, "write");
	complete_request(test);
	waiter->empty_polls = 0;

	double start = tool_now();
	if (writes)
		write_all(test);
	/* The target of the writes gets no event until the end, so it watches its memory. */
	waiter->heartbeat = &test->exposed.data[test->size - 1];
	waiter->grace = tool_time_for(READS, (double)test->size);
	if (is_written && ends_with_immediate(test))
		receive_immediate(test);
	if (self.client)
		send_triplet(test);
	receive_triplet(test);
	double time = tool_now() - start;
	waiter->heartbeat = NULL;

	if (is_written)
		check_label(&test->exposed, "write");
	put_label(&test->exposed, "read");
	if (!self.client)
		send_triplet(test);

	long total = test->one_way ? test->count : 2 * test->count;
	if (writes)
		end_print(
			"RDMA write (%s-direction): Total=%.2f usec, itime=%.2f us, poll=%ld, %ld x %ld, %.2f MB/sec",
			test->one_way ? "uni" : "bi", time, time / (double)total,
			waiter->empty_polls, total, test->size,
			(double)total * (double)test->size / time);
}

/*
 * The peer's buffer holds either our last write or its own label, depending on timing. So this
 * checks only that each read brings some data.
 */
void stream_reads(struct dtest *test)
{
	DAT_LMR_TRIPLET sink = tool_local(&test->local, 0, test->size);

	end_step("Reading by RDMA");
	complete_request(test);

	double start = tool_now();
	for (int i = 0; i < READS; i++) {
		test->local.data[0] = UNREAD;
		TOOL_CALL(dat_ep_post_rdma_read, test->link.ep, 1, &sink, tool_cookie(i),
			  &test->remote, DAT_COMPLETION_DEFAULT_FLAG);
		tool_complete_bytes(&test->link.waiter, test->link.evds.request, test->size,
				    "RDMA read");
		if (test->local.data[0] == UNREAD)
			tool_fail("an RDMA read completed without its data");
	}
	test->read_time = tool_now() - start;

	send_triplet(test);
	receive_triplet(test);
}
