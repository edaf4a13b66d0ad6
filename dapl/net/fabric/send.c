/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending messages. fi_inject() is not used, because its failure would name no stream. A message
 * that the provider refuses, as rxm does until it has connected, waits in its peer's backlog. So
 * does one beyond the peer's share of the send queue, so a frozen peer cannot hold up the others.
 */
#include "net/fabric/fabric.h"

#include <endian.h>

/* Returns the buffer's stream, or NULL if that has been closed. */
static struct fabric_stream *release(struct fabric *fabric, struct fabric_buffer *buffer, int error)
{
	struct fabric_stream *stream = fabric_stream_find(fabric, buffer->stream);

	fabric_buffer_put(fabric, buffer);
	fabric->sends--;
	if (!stream)
		return NULL;
	stream->sends--;
	/* rxm pins its buffers only when it connects, in the first send. */
	if (unlikely(error == ENOMEM) && fabric->quirks.pins_buffers && !stream->error)
		dapl_name_pin_limit("using the fabric", "libfabric cannot pin its buffers");
	if (unlikely(error))
		fabric_stream_fail(stream, error);
	return stream;
}

void fabric_backlog_post(struct fabric *fabric, struct fabric_peer *peer)
{
	unsigned share = fabric->quirks.peer_sends ?: FABRIC_PEER_SENDS;

	dapl_list_remove(&peer->retry_link);
	if (unlikely(fabric_finalised))
		return;
	dapl_list_for_each(item, &peer->backlog) {
		struct fabric_buffer *buffer = container_of(item, struct fabric_buffer, link);
		const struct fabric_stream *stream = fabric_stream_find(fabric, buffer->stream);
		ssize_t error = -FI_ECANCELED;

		if (likely(stream && !stream->error)) {
			if (peer->sends_posted == share || peer->handle == FI_ADDR_NOTAVAIL)
				return;
			error = fi_send(fabric->ep, buffer->header, buffer->size, NULL,
					peer->handle, &buffer->context);
		}
		if (error == -FI_EAGAIN) {
			dapl_list_append(&fabric->retry, &peer->retry_link);
			return;
		}
		dapl_list_remove(item);
		if (unlikely(error))
			release(fabric, buffer, fabric_errno(error));
		else
			peer->sends_posted++;
		/* The consumer may make no further call. Reading no entries pushes the send. */
		if (unlikely(fabric->quirks.defers_sends))
			fi_cq_read(fabric->cq, NULL, 0);
		fabric_note_activity(fabric);
	}
}

void fabric_send(struct fabric_stream *stream, struct fabric_buffer *buffer, size_t size)
{
	struct fabric *fabric = stream->fabric;

	*buffer->header = (struct fabric_header){
		.stream = htole64(stream->peer_id),
		.sequence = htole32(stream->sent),
		.ack = htole32(stream->read),
	};
	buffer->size = sizeof(*buffer->header) + size;
	buffer->peer = stream->peer;
	buffer->stream = stream->id;
	stream->sent += size != 0;
	stream->credited = stream->read;
	stream->sends++;
	fabric->sends++;
	dapl_list_append(&stream->peer->backlog, &buffer->link);
	fabric_backlog_post(fabric, stream->peer);
	fabric_note_activity(fabric);
}

void fabric_send_credit(struct fabric_stream *stream)
{
	struct fabric_buffer *buffer = fabric_buffer_get(stream->fabric);

	if (buffer)
		fabric_send(stream, buffer, 0);
	else
		fabric_stream_fail(stream, ENOBUFS);
}

void fabric_send_resume(struct fabric_stream *stream)
{
	if (unlikely(!stream->peer || stream->error))
		return;
	if (unlikely(stream->peer->handle == FI_ADDR_NOTAVAIL) && stream->heard) {
		if (fabric_peer_insert(stream->fabric, stream->peer))
			fabric_stream_fail(stream, EHOSTUNREACH);
		fabric_backlog_post(stream->fabric, stream->peer);
	}
	if (stream->read - stream->credited >= stream->fabric->window / 2 &&
	    stream->sends < stream->fabric->stream_sends)
		fabric_send_credit(stream);
	if (unlikely(stream->blocked) && fabric_stream_has_room(stream)) {
		stream->blocked = false;
		fabric_stream_announce(stream);
	}
}

void fabric_send_completed(struct fabric *fabric, struct fabric_buffer *buffer, int error)
{
	struct fabric_peer *peer = buffer->peer;
	struct fabric_stream *stream = release(fabric, buffer, error);

	peer->sends_posted--;
	fabric_backlog_post(fabric, peer);
	if (stream)
		fabric_send_resume(stream);
}
