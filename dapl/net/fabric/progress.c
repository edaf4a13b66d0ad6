/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading the completion queue, which is also what makes libfabric move data. */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <stdlib.h>

enum {
	BATCH = 32
};

static void complete(struct fabric_link *link, struct fabric_operation *operation, size_t size,
		     int error)
{
	struct fabric_channel *channel = operation->channel;

	switch (operation->type) {
	case FABRIC_OP_RECEIVE:
		fabric_receive_completed(link,
					 container_of(operation, struct fabric_buffer, operation),
					 error ? 0 : size);
		return;
	case FABRIC_OP_SEND:
		fabric_send_completed(container_of(operation, struct fabric_buffer, operation),
				      error);
		break;
	case FABRIC_OP_SEND_PIECE:
	case FABRIC_OP_RECEIVE_PIECE:
		fabric_piece_completed(container_of(operation, struct fabric_transfer, operation),
				       size, error);
		break;
	}
	if (unlikely(channel->state == FABRIC_CLOSED))
		fabric_channel_reconsider(channel);
}

/*
 * A failed inject or untagged receive names no channel. It leaves a gap in some stream, which the
 * engine ends when the socket closes or its requests time out.
 */
static DAPL_COLD void reap_error(struct fabric_link *link)
{
	char details[64];
	struct fi_cq_err_entry entry = { .err_data = details, .err_data_size = sizeof(details) };

	if (fi_cq_readerr(link->cq, &entry, 0) != 1)
		return;

	int error = entry.err ? abs(entry.err) : FI_EOTHER;

	dapl_log(DAPL_LOG_DTO, "libfabric: %s (provider's code %d)", link->library->strerror(error),
		 entry.prov_errno);
	if (entry.op_context)
		complete(link, entry.op_context, 0, error);
}

/* Gives each channel one try. One that is refused again goes back on the list. */
static void retry(struct fabric_link *link)
{
	struct dapl_list end;

	dapl_list_append(&link->retry, &end);
	for (struct dapl_list *item; (item = dapl_list_pop(&link->retry)) != &end;) {
		struct fabric_channel *channel =
			container_of(item, struct fabric_channel, retry_link);

		fabric_backlog_flush(channel);
		fabric_pieces_post(channel);
	}
}

bool fabric_reap(struct fabric_link *link)
{
	struct fi_cq_msg_entry entries[BATCH];

	if (unlikely(!link->ep))
		return false;

	/* Receives are replaced here, and not as they complete, so that replies leave sooner. */
	if (link->receives_posted < link->receives_wanted)
		fabric_receives_post(link);

	ssize_t count = fi_cq_read(link->cq, entries, BATCH);

	for (ssize_t i = 0; i < count; i++)
		complete(link, entries[i].op_context, entries[i].len, 0);
	if (unlikely(count == -FI_EAVAIL))
		reap_error(link);
	if (unlikely(!dapl_list_empty(&link->retry)))
		retry(link);

	if (count <= 0 && count != -FI_EAVAIL)
		return false;
	fabric_note_activity(link);
	return true;
}

bool fabric_poll(struct net_link *base, bool wait)
{
	struct fabric_link *link = fabric_link_of(base);
	int cancel_state = fabric_cancel_disable();
	bool progressed = fabric_reap(link);

	(void)wait;
	for (struct dapl_list *item; (item = dapl_list_pop(&link->ready));) {
		fabric_deliver(container_of(item, struct fabric_channel, ready_link));
		progressed = true;
	}
	if (unlikely(!dapl_list_empty(&link->closed)))
		fabric_channels_collect(link);
	fabric_cancel_restore(cancel_state);
	return progressed;
}
