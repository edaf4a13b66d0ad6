/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One check for each limit that dat_ia_query() reports. A limit of one object, such as the depth of
 * a queue, is reached in full. A limit on the number of objects is only sampled, since reaching it
 * would starve the other users of the device.
 */
#include "check.h"

#include <dat2/dat_ng_extensions.h>
#include <string.h>

enum {
	WORD = 8,
	FIRST_SIZE = 1 << 20,
	CONNECTIONS = 64,
	OBJECT_MEMORY = 128 << 10, /* a generous guess at what a device pins for a small queue */
	SLOW_STEP_US = 750000,     /* after a size that takes longer, no larger one is tried */
};

static long depth_to_fill(struct end *end, long limit)
{
	return agree(end, MIN(limit, end->effort.depth));
}

static void fill_request_queue(struct end *end, enum operation operation, long count)
{
	for (long i = 0; i < count; i++) {
		DAT_LMR_TRIPLET local = tool_local(&end->buffer, i * WORD, WORD);

		tool_check(post_request(end, operation, 1, &local, i, 0), "filling the queue");
	}
}

static void reap(struct end *end, long count)
{
	for (long i = 0; i < count; i++)
		complete(end, end->active ? end->link.evds.request : end->link.evds.receive, i,
			 WORD);
}

/*
 * The endpoint takes every limit at once, and both queues are filled. On the way back the sends
 * come before their receives, if the adapters allow that.
 */
static void check_depth(struct end *end)
{
	const DAT_IA_ATTR *attr = &end->adapter.attr;
	const struct tool_shape shape = { .receives = attr->max_dto_per_ep,
					  .requests = attr->max_dto_per_ep,
					  .segments = attr->max_iov_segments_per_dto,
					  .reads = INT32_MAX };
	long depth = depth_to_fill(end, attr->max_dto_per_ep);
	bool may_wait = agree(end, !tool_lacks(&end->adapter, DAT_NG_ATTR_RNR_RETRY));

	note(end, "%ld of %d outstanding, in both directions", depth, attr->max_dto_per_ep);
	prepare_transfers(end, &shape, depth * WORD);
	for (int direction = 0; direction < 2; direction++, end->active = !end->active) {
		bool first = end->active == (direction && may_wait);

		fill_pattern(end->buffer.data, depth * WORD, end->active ? direction : 2);
		if (!first)
			barrier(end);
		if (end->active)
			fill_request_queue(end, SEND, depth);
		for (long i = 0; !end->active && i < depth; i++)
			tool_post_receive(end->link.ep, tool_local(&end->buffer, i * WORD, WORD),
					  i);
		if (first)
			barrier(end);
		reap(end, depth);
		verify_pattern(end->buffer.data, depth * WORD, direction);
	}
}

/* From fewer bytes than segments, through the sizes that are sent inline, to several packets. */
static void sweep_segments(struct end *end, enum operation operation, long limit)
{
	const size_t sizes[] = { 1, 24, 60, 200, 20000 };
	long most = agree(end, limit);

	prepare_transfers(end, &(struct tool_shape){ .requests = 2, .segments = limit }, 20000);
	for (int direction = 0; direction < 2; direction++, end->active = !end->active) {
		for (size_t i = 0; i < TOOL_COUNT(sizes); i++) {
			transfer(end, operation, sizes[i], MIN(most, 2));
			transfer(end, operation, sizes[i], most);
		}
	}
	end->total_segments = most + 1;
	for (long count = 1; count <= most; count++) {
		transfer(end, operation, 5 * most, count);
		transfer(end, operation, 20000, count);
	}
	note(end, "%ld of %ld, in both directions", most, limit);
}

static void check_send_segments(struct end *end)
{
	sweep_segments(end, SEND, end->adapter.attr.max_iov_segments_per_dto);
}

static void check_write_segments(struct end *end)
{
	sweep_segments(end, WRITE, end->adapter.attr.max_iov_segments_per_rdma_write);
}

static void check_read_segments(struct end *end)
{
	need_both(end, can_read(end), "RDMA read");
	sweep_segments(end, READ, end->adapter.attr.max_iov_segments_per_rdma_read);
}

static void check_reads(struct end *end)
{
	const DAT_IA_ATTR *attr = &end->adapter.attr;
	long reads = agree(end, MIN(attr->max_rdma_read_per_ep_out, attr->max_rdma_read_per_ep_in));

	need_both(end, reads > 0, "RDMA read");
	note(end, "%ld outstanding, of %d out and %d in", reads, attr->max_rdma_read_per_ep_out,
	     attr->max_rdma_read_per_ep_in);
	if (attr->max_rdma_read_in < attr->max_rdma_read_per_ep_in ||
	    attr->max_rdma_read_out < attr->max_rdma_read_per_ep_out)
		tool_fail("the whole adapter advertises only %d out and %d in",
			  attr->max_rdma_read_out, attr->max_rdma_read_in);
	prepare_transfers(end, &(struct tool_shape){ .requests = reads, .reads = reads },
			  reads * WORD);
	if (!end->active)
		fill_pattern(end->buffer.data, WORD, 0);
	barrier(end);
	if (end->active) {
		fill_request_queue(end, READ, reads);
		reap(end, reads);
	}
	for (long i = 0; end->active && i < reads; i++)
		verify_pattern(end->buffer.data + i * WORD, WORD, 0);
}

/* Goes up by a factor of four, for as long as the memory lasts and the link is fast enough. */
static void grow_size(struct end *end, enum operation operation, size_t limit)
{
	size_t wanted = operation == SEND ? end->effort.send_size : end->effort.rdma_size;
	size_t room = MIN(end->memory, wanted);
	size_t most =
		agree(end, (long)MIN(MIN(limit, room), end->adapter.attr.max_lmr_block_size - 1));
	size_t size = MIN(most, FIRST_SIZE);

	prepare_transfers(end, &(struct tool_shape){ .requests = 2 }, size);
	for (double start = tool_now();;) {
		transfer(end, operation, size, 1);
		if (!agree(end, size < most &&
					(!end->effort.timed || tool_now() - start < SLOW_STEP_US)))
			break;
		start = tool_now();
		size = size > most / 4 ? most : 4 * size;
		note(end, "registering %zu bytes", size + 1);
		end->buffer = tool_buffer(&end->scope, size + 1);
		end->remote = swap_triplets(end, tool_remote(&end->buffer));
	}
	if (operation == WRITE && end->immediate)
		transfer(end, WRITE_IMMEDIATE, MIN(size, 16 * (size_t)FIRST_SIZE), 1);
	note(end, "%zu of %zu bytes%s", size, limit,
	     size == limit || size == wanted ? ""
	     : size < most                   ? "; more would take too long"
					     : "; no more fits the memory or the peer");
}

static void check_send_size(struct end *end)
{
	grow_size(end, SEND, end->adapter.attr.max_message_size);
}

static void check_write_size(struct end *end)
{
	grow_size(end, WRITE, end->adapter.attr.max_rdma_size);
}

static void check_read_size(struct end *end)
{
	need_both(end, can_read(end), "RDMA read");
	grow_size(end, READ, end->adapter.attr.max_rdma_size);
}

/* An endpoint is attached, so that a device must supply a completion queue for the EVD. */
static void check_evd_length(struct end *end)
{
	long limit = end->adapter.attr.max_evd_qlen;
	long count = depth_to_fill(end, limit);
	DAT_EVD_HANDLE evd = tool_evd(&end->scope, limit, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
	DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT };

	note(end, "%ld of %ld events", count, limit);
	tool_endpoint(&end->scope, &(struct tool_evds){ evd, evd, NULL },
		      &(struct tool_shape){ 0 });
	for (long i = 0; i < count; i++)
		TOOL_CALL(dat_evd_post_se, evd, &event);
	for (long i = 0; i < count; i++)
		TOOL_CALL(dat_evd_dequeue, evd, &event);
}

static void check_srq_depth(struct end *end)
{
	need_both(end, end->adapter.provider.srq_supported, "shared receive queues");

	long limit = end->adapter.attr.max_recv_per_srq;
	long count = depth_to_fill(end, limit);
	struct tool_buffer buffer = tool_buffer(&end->scope, WORD);
	DAT_LMR_TRIPLET local = tool_local(&buffer, 0, WORD);

	note(end, "%ld of %ld receives", count, limit);

	DAT_SRQ_HANDLE srq = tool_srq(&end->scope, limit);

	for (long i = 0; i < count; i++)
		TOOL_CALL(dat_srq_post_recv, srq, 1, &local, tool_cookie(i));
}

/* Says how many objects to make. Both ends may share the device, so neither takes it all. */
static long sample_of(struct end *end, long limit)
{
	long count = MIN(limit / 4, end->effort.objects);

	count = MAX(MIN(count, (long)(end->memory / OBJECT_MEMORY)), 1);
	note(end, "%ld of %ld", count, limit);
	return count;
}

static void check_pz_count(struct end *end)
{
	for (long i = sample_of(end, end->adapter.attr.max_pzs); i > 0; i--) {
		DAT_PZ_HANDLE pz;

		TOOL_CALL(dat_pz_create, end->adapter.ia, &pz);
		tool_own(&end->scope, DAT_HANDLE_TYPE_PZ, pz);
	}
}

static void check_evd_count(struct end *end)
{
	for (long i = sample_of(end, end->adapter.attr.max_evds); i > 0; i--)
		tool_evd(&end->scope, 4, DAT_EVD_DTO_FLAG);
}

static void check_lmr_count(struct end *end)
{
	for (long i = sample_of(end, end->adapter.attr.max_lmrs); i > 0; i--)
		tool_buffer(&end->scope, WORD);
}

static void check_rmr_count(struct end *end)
{
	need_both(end, end->adapter.attr.max_rmrs > 0, "memory windows");
	for (long i = sample_of(end, end->adapter.attr.max_rmrs); i > 0; i--) {
		DAT_RMR_HANDLE rmr;

		if (end->adapter.provider.rmr_scope_supported == DAT_RMR_SCOPE_EP)
			TOOL_CALL(dat_rmr_create_for_ep, end->scope.pz, &rmr);
		else
			TOOL_CALL(dat_rmr_create, end->scope.pz, &rmr);
		tool_own(&end->scope, DAT_HANDLE_TYPE_RMR, rmr);
	}
}

static void check_srq_count(struct end *end)
{
	need_both(end, end->adapter.provider.srq_supported, "shared receive queues");
	for (long i = sample_of(end, end->adapter.attr.max_srqs); i > 0; i--)
		tool_srq(&end->scope, 4);
}

static void make_endpoints(struct end *end, long limit, DAT_SRQ_HANDLE srq)
{
	struct tool_evds evds = tool_evds(&end->scope, 4, 4, 4);

	for (long i = sample_of(end, limit); i > 0; i--)
		tool_endpoint(&end->scope, &evds, &(struct tool_shape){ .srq = srq });
}

static void check_ep_count(struct end *end)
{
	make_endpoints(end, end->adapter.attr.max_eps, NULL);
}

static void check_eps_per_srq(struct end *end)
{
	need_both(end, end->adapter.provider.srq_supported, "shared receive queues");
	make_endpoints(end, end->adapter.attr.max_ep_per_srq, tool_srq(&end->scope, 4));
}

/* The connections share their EVDs, and each carries a message of its own. */
static void check_connections(struct end *end)
{
	long count = agree(end, MIN(sample_of(end, end->adapter.attr.max_eps), CONNECTIONS));
	DAT_EP_HANDLE *eps = tool_array(&end->scope, count, sizeof(*eps));
	struct tool_link *link = &end->link;

	note(end, "%ld at once", count);
	end->buffer = tool_buffer(&end->scope, count * WORD);
	link->evds = tool_evds(&end->scope, count, count, count);
	for (long i = 0; i < count; i++) {
		link->ep = eps[i] =
			tool_endpoint(&end->scope, &link->evds, &(struct tool_shape){ 0 });
		if (!end->active)
			tool_post_receive(link->ep, tool_local(&end->buffer, i * WORD, WORD), i);
		connect_link(end, link);
	}
	if (end->active)
		fill_pattern(end->buffer.data, count * WORD, 0);
	for (long i = 0; end->active && i < count; i++)
		tool_post_send(eps[i], tool_local(&end->buffer, i * WORD, WORD));
	for (long i = 0; i < count; i++)
		tool_complete_bytes(&link->waiter,
				    end->active ? link->evds.request : link->evds.receive, WORD,
				    "a message");
	verify_pattern(end->buffer.data, count * WORD, 0);
}

/* The slow ones come last, so that they are what is left out if time runs short. */
const struct check limit_checks[] = {
	{ "max_iov_segments_per_dto", check_send_segments },
	{ "max_iov_segments_per_rdma_write", check_write_segments },
	{ "max_iov_segments_per_rdma_read", check_read_segments },
	{ "max_rdma_read_per_ep", check_reads },
	{ "max_dto_per_ep", check_depth },
	{ "max_evd_qlen", check_evd_length },
	{ "max_recv_per_srq", check_srq_depth },
	{ "max_pzs", check_pz_count },
	{ "max_evds", check_evd_count },
	{ "max_lmrs", check_lmr_count },
	{ "max_rmrs", check_rmr_count },
	{ "max_srqs", check_srq_count },
	{ "max_eps", check_ep_count },
	{ "max_ep_per_srq", check_eps_per_srq },
	{ "connections", check_connections },
	{ "max_message_size", check_send_size },
	{ "max_rdma_size, writing", check_write_size },
	{ "max_rdma_size, reading", check_read_size },
	{ 0 },
};
