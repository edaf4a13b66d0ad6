/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reading libfabric's queues, which is also what makes it move data. A message keeps its buffer
 * until it is read, and another is posted in its place, so one stream cannot starve the rest.
 */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <endian.h>

enum {
	BATCH = 32
};

static void post_receives(struct fabric *fabric)
{
	while (fabric->receives_posted - fabric->receives_matched < FABRIC_RECEIVES) {
		struct fabric_buffer *buffer = fabric_buffer_get(fabric);

		if (unlikely(!buffer))
			return;
		buffer->peer = NULL;
		buffer->turn = fabric->receives_posted;
		if (unlikely(fi_recv(fabric->ep, buffer->header, fabric->message_size, NULL,
				     FI_ADDR_UNSPEC, &buffer->context))) {
			fabric_buffer_put(fabric, buffer); /* the next poll tries again */
			return;
		}
		fabric->receives_posted++;
	}
}

/* Returns whether the stream has kept the buffer. */
static bool take(struct fabric_stream *stream, struct fabric_buffer *buffer)
{
	uint32_t ack = le32toh(buffer->header->ack);
	uint32_t sequence = le32toh(buffer->header->sequence);
	struct fabric_buffer **slot = &stream->arrived[sequence % FABRIC_MAX_WINDOW];

	/* An acknowledgement that a later one has overtaken lies outside this range. */
	if (ack - stream->acked <= stream->sent - stream->acked)
		stream->acked = ack;
	stream->heard = true;
	fabric_send_resume(stream);
	if (buffer->size == sizeof(*buffer->header))
		return false;
	if (unlikely(sequence - stream->read >= stream->fabric->window || *slot)) {
		fabric_stream_fail(stream, EPROTO);
		return false;
	}
	buffer->offset = sizeof(*buffer->header);
	*slot = buffer;
	fabric_stream_announce(stream);
	return true;
}

static void receive_completed(struct fabric *fabric, struct fabric_buffer *buffer, size_t size)
{
	struct fabric_stream *stream = NULL;

	/*
	 * Receives are matched in the order of posting. So earlier ones are spoken for, even those
	 * that will never complete because their sender died in mid-message.
	 */
	fabric->receives_matched = DAPL_MAX(fabric->receives_matched, buffer->turn + 1);
	buffer->size = size;
	if (likely(size >= sizeof(*buffer->header) && size <= fabric->message_size))
		stream = fabric_stream_find(fabric, le64toh(buffer->header->stream));
	if (!stream || !take(stream, buffer))
		fabric_buffer_put(fabric, buffer);
}

static void complete(struct fabric *fabric, struct fabric_buffer *buffer, size_t size, int error)
{
	if (buffer->peer)
		fabric_send_completed(fabric, buffer, error);
	else
		receive_completed(fabric, buffer, size);
}

static DAPL_COLD void read_error(struct fabric *fabric)
{
	char details[64];
	struct fi_cq_err_entry entry = { .err_data = details, .err_data_size = sizeof(details) };

	if (fi_cq_readerr(fabric->cq, &entry, 0) != 1)
		return;
	dapl_log(DAPL_LOG_DTO, "libfabric: %s (provider's code %d)",
		 fabric->library->strerror(abs(entry.err)), entry.prov_errno);
	if (entry.op_context)
		complete(fabric, entry.op_context, 0, fabric_errno(entry.err));
}

/*
 * An event names no peer. Most come of a peer's death, which the handshake's socket shows. But a
 * lack of memory may have cost any stream a message, and leaves the endpoint unable to receive.
 */
static DAPL_COLD void read_event(struct fabric *fabric)
{
	struct fi_eq_err_entry entry = { 0 };

	if (fi_eq_readerr(fabric->eq, &entry, 0) < 0)
		return;

	int error = fabric_errno(entry.err);

	dapl_log(DAPL_LOG_DTO, "libfabric's event queue: %s (provider's code %d)",
		 fabric->library->strerror(error), entry.prov_errno);
	if (error != ENOMEM && error != ENOBUFS)
		return;
	dapl_name_pin_limit("using the fabric", "libfabric cannot pin its buffers");
	fabric->error = ENOMEM;
	for (size_t i = 0; i < FABRIC_BUCKETS; i++)
		dapl_list_for_each(item, &fabric->streams[i])
			fabric_stream_fail(container_of(item, struct fabric_stream, bucket_link),
					   ENOMEM);
}

/* Gives each peer one try. One that is refused again goes back on the list. */
static void retry_sends(struct fabric *fabric)
{
	struct dapl_list end;

	dapl_list_append(&fabric->retry, &end);
	for (struct dapl_list *item; (item = dapl_list_pop(&fabric->retry)) != &end;)
		fabric_backlog_post(fabric, container_of(item, struct fabric_peer, retry_link));
}

bool fabric_progress(struct fabric *fabric)
{
	struct fi_cq_msg_entry entries[BATCH];
	struct fi_eq_entry event;

	if (unlikely(fabric_finalised))
		return false;
	/* Receives are replaced here, and not as they complete, so that replies leave sooner. */
	post_receives(fabric);

	ssize_t count = fi_cq_read(fabric->cq, entries, BATCH);
	bool found = count > 0 || count == -FI_EAVAIL;

	for (ssize_t i = 0; i < count; i++)
		complete(fabric, entries[i].op_context, entries[i].len, 0);
	if (unlikely(count == -FI_EAVAIL))
		read_error(fabric);
	if (fabric->eq &&
	    fi_eq_read(fabric->eq, &(uint32_t){ 0 }, &event, sizeof(event), 0) == -FI_EAVAIL) {
		read_event(fabric);
		found = true;
	}
	if (unlikely(!dapl_list_empty(&fabric->retry)))
		retry_sends(fabric);
	if (found)
		fabric_note_activity(fabric);
	return found;
}

bool fabric_is_reentered(const struct fabric *fabric)
{
	return pthread_getspecific(fabric->library->inside);
}

unsigned fabric_poll(struct fabric *fabric, bool wait, void **owners, unsigned max)
{
	unsigned count = 0;

	/* A thread that polls without pause would otherwise keep a writer from the lock. */
	if (!wait && (dapl_lock_is_held(&fabric->lock) || fabric->lock_waiters))
		return 0;

	struct dapl_cancel cancel = fabric_lock(fabric);

	/* Completions of sends are no news, and may stand in front of an arrival. */
	for (int i = 0; i < FABRIC_PEER_SENDS; i++) {
		bool more =
			fabric_progress(fabric) || (fabric->quirks.hides_refusals && fabric->sends);

		if (!more || (!wait && !dapl_list_empty(&fabric->news)))
			break;
	}
	for (struct dapl_list *item; count < max && (item = dapl_list_pop(&fabric->news));)
		owners[count++] = container_of(item, struct fabric_stream, news_link)->owner;
	fabric_unlock(fabric, cancel);
	return count;
}
