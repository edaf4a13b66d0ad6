/* SPDX-License-Identifier: BSD-2-Clause */
/* A link's life. Only the service thread frees one, so it outlasts any call that ends it. */
#include "ofi/ofi.h"

#include <stdlib.h>
#include <string.h>

static int open_endpoint(struct ofi_link *link, struct fi_info *info)
{
	struct ofi_ia *ia = link->ia;

	errno = 0;
	int error = ofi_cause(fi_endpoint(ia->domain, info, &link->fid, link));

	if (error)
		return error;
	info->handle = NULL;
	error = fi_ep_bind(link->fid, &ia->events.eq->fid, 0);
	if (!error)
		error = fi_ep_bind(link->fid, &link->queue->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!error)
		error = fi_enable(link->fid);
	if (error)
		fi_close(&link->fid->fid);
	return error;
}

int ofi_link_new(struct ofi_ia *ia, struct fi_info *info, struct ofi_link **out)
{
	struct ofi_link *link = malloc(sizeof(*link));

	if (!link)
		return -ENOMEM;
	memset(link, 0, offsetof(struct ofi_link, answers));
	link->ia = ia;
	link->socket = -1;
	link->send_context = link;
	link->receive_context = link;
	dapl_list_init(&link->senders);

	int error = ofi_queue_join(link);

	if (!error)
		error = open_endpoint(link, info);
	if (error) {
		if (link->queue)
			ofi_queue_leave(link);
		free(link);
		return error;
	}
	dapl_list_append(&ia->links, &link->link);
	ia->link_count++;
	ofi_expect_frame(link);
	*out = link;
	return 0;
}

void ofi_link_free(struct ofi_link *link)
{
	struct ofi_ia *ia = link->ia;

	ofi_link_close(link, DAPL_CM_DISCONNECTED);
	ofi_queue_drain(link); /* of completions that point at it */
	ofi_queue_leave(link);
	dapl_task_cancel(ia->core, &link->notice);
	dapl_timer_cancel(ia->core, &link->timer);
	dapl_list_remove(&link->owing_link);
	dapl_list_remove(&link->link);
	ia->link_count--;
	free(link->rx.bounce);
	free(link->tx.bounce);
	free(link);
}

void ofi_link_end(struct ofi_link *link, enum dapl_cm_event cause)
{
	if (link->ended)
		return;
	link->ended = true;
	/* A listener that hangs up without an answer may be worth asking again. */
	link->cause = cause == DAPL_CM_DISCONNECTED && link->state == OFI_ASKING ? DAPL_CM_REFUSED
										 : cause;
	ofi_link_notify(link);
}

void ofi_link_close(struct ofi_link *link, enum dapl_cm_event cause)
{
	if (!link->fid)
		return;
	ofi_link_end(link, cause);
	ofi_socket_disown(link->socket);
	fi_close(&link->fid->fid);
	link->fid = NULL;
	ofi_unpin(link->ia, &link->rx);
	ofi_unpin(link->ia, &link->tx);
	ofi_datagram_wake(link);
}

void ofi_link_leave(struct ofi_link *link)
{
	bool dialling = link->state == OFI_DIALLING;

	if (link->ep)
		ofi_ep(link->ep)->link = NULL;
	link->ep = NULL;
	link->state = OFI_LEAVING;
	link->halted = true;
	link->expected = ofi_ack(link);
	link->answer_count = 0;
	dapl_list_remove(&link->starved_link);

	if (!dialling)
		ofi_owe(link, OFI_BYE);
	if (dialling || link->ended || link->rx.count || link->tx.count)
		ofi_link_close(link, DAPL_CM_DISCONNECTED);
	else
		ofi_link_limit(link, link->ia->settings.tcp_timeout_ms);
}
