/* SPDX-License-Identifier: BSD-2-Clause */
/* A stream's life, and the copies between the caller's memory and its messages. */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <endian.h>
#include <string.h>

/* Numbers start just short of wrapping, so that the wrap is no rare event. */
#define FIRST_SEQUENCE (UINT32_MAX - FABRIC_MAX_WINDOW)

int fabric_stream_open(struct fabric *fabric, void *owner, struct fabric_stream **out,
		       struct fabric_stream_name *name)
{
	struct fabric_stream *stream = calloc(1, sizeof(*stream));
	struct fabric_name own = fabric->name;

	if (!stream)
		return ENOMEM;
	stream->fabric = fabric;
	stream->owner = owner;
	stream->sent = stream->acked = stream->read = stream->credited = FIRST_SEQUENCE;

	struct dapl_cancel cancel = fabric_lock(fabric);
	int error = fabric->error ?: -fabric_pool_reserve(fabric, fabric->stream_count + 1);

	if (!error) {
		/* The upper half keeps out what was meant for an earlier owner of our address. */
		stream->id = (uint64_t)own.incarnation << 32 | fabric->next_stream++;
		dapl_list_append(&fabric->streams[stream->id % FABRIC_BUCKETS],
				 &stream->bucket_link);
		fabric->stream_count++;
		fabric->local_streams++;
		fabric_note_activity(fabric);
	}
	fabric_unlock(fabric, cancel);
	if (error) {
		free(stream);
		return error;
	}
	own.stream = htole64(stream->id);
	memcpy(name, &own, sizeof(own));
	*out = stream;
	return 0;
}

int fabric_stream_join(struct fabric_stream *stream, const struct fabric_stream_name *peer)
{
	struct fabric *fabric = stream->fabric;
	struct fabric_name name;

	memcpy(&name, peer, sizeof(name));
	if (name.protocol != fabric->name.protocol ||
	    name.address_format != fabric->name.address_format ||
	    name.address_size != fabric->name.address_size) {
		dapl_warn_once("a peer's libfabric uses another protocol or kind of address than "
			       "%s does here; use the same libfabric and IP version on both hosts",
			       fabric->info->fabric_attr->prov_name);
		return EPROTO;
	}

	struct dapl_cancel cancel = fabric_lock(fabric);
	struct fabric_peer *found;
	int error = fabric_finalised ? ECANCELED : fabric_peer_find(fabric, &name, &found);

	if (!error) {
		stream->peer_id = le64toh(name.stream);
		stream->peer = found;
		found->streams++;
		fabric->local_streams -= !fabric_psm2_shares_memory(fabric, &name);
		/* Connect now, while the peer is known to run, and not at the first write. */
		if (fabric->quirks.connects_in_send)
			fabric_send_credit(stream);
		fabric_send_resume(stream);
	}
	error = error ? fabric_errno(error) : stream->error;
	fabric_unlock(fabric, cancel);
	if (error == ENOMEM)
		dapl_errno_status(error, "adding a peer to the fabric", DAT_RESOURCE_MEMORY);
	return error;
}

void fabric_stream_close(struct fabric_stream *stream)
{
	struct fabric *fabric = stream->fabric;
	struct dapl_cancel cancel = fabric_lock(fabric);

	dapl_list_remove(&stream->bucket_link);
	dapl_list_remove(&stream->news_link);
	fabric->stream_count--;
	for (size_t i = 0; i < FABRIC_MAX_WINDOW; i++)
		if (stream->arrived[i])
			fabric_buffer_put(fabric, stream->arrived[i]);
	/* A closed stream's sends are dropped as they reach the front of the backlog. */
	if (stream->peer && !--stream->peer->streams)
		fabric_backlog_post(fabric, stream->peer);
	fabric_unlock(fabric, cancel);
	free(stream);
}

/* A place in the caller's memory. */
struct cursor {
	const struct iovec *iov, *end;
	size_t offset;
};

static bool has_more(struct cursor *cursor)
{
	for (; cursor->iov < cursor->end && cursor->offset == cursor->iov->iov_len; cursor->iov++)
		cursor->offset = 0;
	return cursor->iov < cursor->end;
}

/* Copies up to `size` bytes to or from a message, and returns how many. */
static size_t copy(struct cursor *cursor, char *message, size_t size, bool to_message)
{
	size_t done = 0;

	while (done < size && has_more(cursor)) {
		char *memory = (char *)cursor->iov->iov_base + cursor->offset;
		size_t part = DAPL_MIN(size - done, cursor->iov->iov_len - cursor->offset);

		memcpy(to_message ? message + done : memory, to_message ? memory : message + done,
		       part);
		cursor->offset += part;
		done += part;
	}
	return done;
}

ssize_t fabric_stream_write(struct fabric_stream *stream, const struct iovec *iov, unsigned count)
{
	struct fabric *fabric = stream->fabric;
	struct cursor cursor = { iov, iov + count, 0 };
	size_t most = fabric->message_size - sizeof(struct fabric_header);
	ssize_t written = 0;
	struct dapl_cancel cancel = fabric_lock(fabric);

	stream->blocked = false;
	while (has_more(&cursor) && !stream->error) {
		/* Sends may have finished long ago, if the consumer posts and does not poll. */
		if (stream->sends == fabric->stream_sends)
			fabric_progress(fabric);
		if (!fabric_stream_has_room(stream)) {
			stream->blocked = true;
			break;
		}

		struct fabric_buffer *buffer = fabric_buffer_get(fabric);

		if (unlikely(!buffer)) {
			fabric_stream_fail(stream, ENOBUFS);
			break;
		}

		size_t size = copy(&cursor, (char *)(buffer->header + 1), most, true);

		fabric_send(stream, buffer, size);
		written += (ssize_t)size;
	}
	if (unlikely(stream->error))
		written = -stream->error;
	fabric_unlock(fabric, cancel);
	return written;
}

ssize_t fabric_stream_read(struct fabric_stream *stream, const struct iovec *iov, unsigned count)
{
	struct fabric *fabric = stream->fabric;
	struct cursor cursor = { iov, iov + count, 0 };
	ssize_t total = 0;
	struct dapl_cancel cancel = fabric_lock(fabric);

	for (struct fabric_buffer **slot;
	     *(slot = &stream->arrived[stream->read % FABRIC_MAX_WINDOW]) && has_more(&cursor);) {
		struct fabric_buffer *buffer = *slot;
		size_t size = copy(&cursor, (char *)buffer->header + buffer->offset,
				   buffer->size - buffer->offset, false);

		total += (ssize_t)size;
		buffer->offset += size;
		if (buffer->offset == buffer->size) {
			fabric_buffer_put(fabric, buffer);
			*slot = NULL;
			stream->read++;
		}
	}
	fabric_send_resume(stream);

	/* A failure follows the bytes that came before it, and the caller stops at a short read. */
	if (unlikely(stream->error) && total) {
		fabric_stream_announce(stream);
		fabric_note_activity(fabric);
	} else if (unlikely(stream->error)) {
		total = -stream->error;
	}
	fabric_unlock(fabric, cancel);
	return total;
}
