/* SPDX-License-Identifier: BSD-2-Clause */
/* One send, RDMA write or RDMA read of any size and shape, with every byte checked. */
#include "check.h"

#include <inttypes.h>
#include <string.h>

enum {
	/* A prime, so that data which lands a page or a packet away from its place differs. */
	PERIOD = 65521,
	NOTICE_SIZE = 8,
};

static const uint32_t immediate = 0x81020304;

static const uint8_t *pattern_at(size_t position)
{
	static uint8_t pattern[2 * PERIOD];

	if (!pattern[0])
		for (uint32_t i = 0; i < sizeof(pattern); i++)
			pattern[i] = (uint8_t)((i % PERIOD) * 0x9e3779b1 >> 24) | 1;
	return pattern + position % PERIOD;
}

void fill_pattern(uint8_t *data, size_t size, size_t position)
{
	for (size_t at = 0; at < size; at += PERIOD)
		memcpy(data + at, pattern_at(position), MIN(size - at, PERIOD));
}

void verify_pattern(const uint8_t *data, size_t size, size_t position)
{
	const uint8_t *expected = pattern_at(position);

	for (size_t at = 0; at < size; at += PERIOD) {
		size_t wrong = 0;

		if (memcmp(data + at, expected, MIN(size - at, PERIOD)) == 0)
			continue;
		while (wrong < MIN(size - at, PERIOD) - 1 && data[at + wrong] == expected[wrong])
			wrong++;
		tool_fail("wrong data: byte %zu of a segment of %zu is %#x, not %#x", at + wrong,
			  size, data[at + wrong], expected[wrong]);
	}
}

void prepare_transfers(struct end *end, const struct tool_shape *shape, size_t size)
{
	end->link = tool_link(&end->scope, shape);
	/* One byte more shows whether a transfer runs past its end. */
	end->buffer = tool_buffer(&end->scope, size + 1);
	end->immediate = agree(end, tool_supports(&end->adapter, DAT_IB_ATTR_IMMED_DATA));
	end->same_byte_order = agree(end, BYTE_ORDER) == BYTE_ORDER;
	end->same_byte_order = agree(end, end->same_byte_order);
	end->notice = tool_buffer(&end->scope, NOTICE_SIZE);
	end->remote = swap_triplets(end, tool_remote(&end->buffer));
	connect_link(end, &end->link);
}

DAT_RETURN post_request(const struct end *end, enum operation operation, long segments,
			DAT_LMR_TRIPLET *local, uint64_t cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_EP_HANDLE ep = end->link.ep;
	DAT_COUNT count = (DAT_COUNT)segments;
	DAT_RMR_TRIPLET remote = end->remote;

	remote.virtual_address += end->offset;
	if (operation == SEND)
		return dat_ep_post_send(ep, count, local, tool_cookie(cookie), flags);
	if (operation == WRITE)
		return dat_ep_post_rdma_write(ep, count, local, tool_cookie(cookie), &remote,
					      flags);
	if (operation == WRITE_IMMEDIATE)
		return dat_ib_post_rdma_write_immed(ep, count, local, tool_cookie(cookie), &remote,
						    immediate, flags);
	return dat_ep_post_rdma_read(ep, count, local, tool_cookie(cookie), &remote, flags);
}

DAT_EVENT complete(struct end *end, DAT_EVD_HANDLE evd, uint64_t cookie, size_t size)
{
	const char *what = evd == end->link.evds.request ? "a request" : "a receive";
	DAT_EVENT event = tool_complete_bytes(&end->link.waiter, evd, size, what);
	uint64_t seen = event.event_data.dto_completion_event_data.user_cookie.as_64;

	if (seen != cookie)
		tool_fail("%s: completion %" PRIu64 " came in place of %" PRIu64, what, seen,
			  cookie);
	if (event.event_data.dto_completion_event_data.ep_handle != end->link.ep)
		tool_fail("%s: the completion names another endpoint", what);
	return event;
}

void verify_kind(const DAT_EVENT *event, int operation, DAT_IB_EXT_TYPE type)
{
	int seen = (int)event->event_data.dto_completion_event_data.operation;
	bool extended = operation >= DAT_DTO_EXTENSION_BASE;
	DAT_IB_EXTENSION_EVENT_DATA data = tool_extension_data(event);

	if (seen != operation ||
	    (int)event->event_number != (extended ? DAT_IB_DTO_EVENT : DAT_DTO_COMPLETION_EVENT) ||
	    (extended && (data.type != type || data.status != DAT_OP_SUCCESS)))
		tool_fail("operation %d was reported as event %#x for operation %d", operation,
			  event->event_number, seen);
}

/*
 * Cuts a message into segments that lie in the buffer in reverse order, so that a device which
 * ignores their bounds gives wrong data. Some are empty if there are more segments than bytes.
 */
static DAT_LMR_TRIPLET *cut(struct end *end, size_t size, long count)
{
	DAT_LMR_TRIPLET *segments = tool_array(&end->scope, count, sizeof(*segments));

	for (long i = 0; i < count; i++) {
		size_t from = (uint64_t)size * i / count;
		size_t to = (uint64_t)size * (i + 1) / count;

		segments[i] = tool_local(&end->buffer, end->offset + size - to, to - from);
	}
	return segments;
}

static void fill_or_verify(const struct end *end, const DAT_LMR_TRIPLET *segments, long count,
			   bool fill)
{
	size_t position = end->seed;

	for (long i = 0; i < count; i++) {
		uint8_t *data = end->buffer.data +
				(segments[i].virtual_address - (uintptr_t)end->buffer.data);

		if (fill)
			fill_pattern(data, segments[i].segment_length, position);
		else
			verify_pattern(data, segments[i].segment_length, position);
		position += segments[i].segment_length;
	}
}

/* The list is the caller's again once the post has returned. A lone segment has room to spare. */
static void post_and_spoil(struct end *end, enum operation operation, size_t size, long count)
{
	DAT_LMR_TRIPLET *list = cut(end, size, count);

	if (end->active) {
		tool_check(post_request(end, operation, count, list, end->seed, 0), "posting");
	} else {
		if (count == 1)
			list->segment_length += size < end->adapter.attr.max_message_size;
		TOOL_CALL(dat_ep_post_recv, end->link.ep, (DAT_COUNT)count, list, tool_cookie(0),
			  0);
	}
	memset(list, 0xff, count * sizeof(*list));
}

/* A send follows each plain RDMA operation, to tell its target that it is over. */
static void finish_request(struct end *end, enum operation operation, size_t size)
{
	static const int kinds[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
				     DAT_IB_DTO_RDMA_WRITE_IMMED };
	DAT_EVENT event = complete(end, end->link.evds.request, end->seed, size);

	verify_kind(&event, kinds[operation], DAT_IB_RDMA_WRITE_IMMED);
	if (operation == WRITE || operation == READ)
		tool_send(&end->link, tool_local(&end->notice, 0, NOTICE_SIZE),
			  "the send after it");
}

static void finish_receive(struct end *end, enum operation operation, size_t size)
{
	DAT_EVENT event = complete(end, end->link.evds.receive, 0,
				   operation == WRITE || operation == READ ? NOTICE_SIZE : size);
	uint32_t value = tool_extension_data(&event).val.immed.data;

	verify_kind(&event, operation == WRITE_IMMEDIATE ? DAT_IB_DTO_RECV_IMMED : DAT_DTO_RECEIVE,
		    DAT_IB_RDMA_WRITE_IMMED_DATA);
	if (operation != WRITE_IMMEDIATE)
		return;
	/* The four bytes are never swapped. */
	if (value != (end->same_byte_order ? immediate : __builtin_bswap32(immediate)))
		tool_fail("the immediate data is %#x, not %#x", value, immediate);
	if (*end->notice.data)
		tool_fail("a write with immediate data changed the receive's buffer");
}

void transfer(struct end *end, enum operation operation, size_t size, long segments)
{
	bool is_source = end->active != (operation == READ);
	long count = end->active           ? segments
		     : operation != SEND   ? 1
		     : end->total_segments ? end->total_segments - segments
					   : segments;
	DAT_LMR_TRIPLET *local = cut(end, size, count);
	uint8_t *data = end->buffer.data + end->offset;
	uint8_t background = is_source ? 2 : 0;

	note(end, "%zu bytes in %ld segment%s", size, segments, segments == 1 ? "" : "s");
	end->seed++;
	memset(end->buffer.data, background, end->offset + size + 1);
	if (is_source)
		fill_or_verify(end, local, count, true);
	if (!end->active && operation == SEND)
		post_and_spoil(end, operation, size, count);
	else if (!end->active)
		tool_post_receive(end->link.ep, tool_local(&end->notice, 0, NOTICE_SIZE), 0);
	barrier(end);

	if (end->active) {
		post_and_spoil(end, operation, size, count);
		finish_request(end, operation, size);
	} else {
		finish_receive(end, operation, size);
	}
	if (!is_source)
		fill_or_verify(end, local, count, false);
	if (data[size] != background || (end->offset && data[-1] != background))
		tool_fail("a byte beside the message was overwritten");
}

const struct tool_shape small_endpoint = { .receives = 4, .requests = 8 };

DAT_LMR_TRIPLET buffer_head(const struct end *end, size_t size)
{
	return tool_local(&end->buffer, 0, size);
}

bool can_read(const struct end *end)
{
	return end->adapter.attr.max_rdma_read_per_ep_out > 0;
}

void prepare_message(struct end *end)
{
	if (end->active)
		fill_pattern(end->buffer.data, SMALL, 0);
	else
		tool_post_receive(end->link.ep, buffer_head(end, SMALL), 0);
	barrier(end);
}

DAT_EVENT receive_message(struct end *end)
{
	DAT_EVENT event = complete(end, end->link.evds.receive, 0, SMALL);

	verify_pattern(end->buffer.data, SMALL, 0);
	return event;
}
