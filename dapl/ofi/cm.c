/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The DAT handshake, CONNECT, ACCEPT, READY, and the end of a link. All of it runs with the IA
 * locked. A link reads nothing behind a handshake frame until the core has heard of it, so no data
 * overtakes a connection event.
 */
#include "common/provider.h"
#include "ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

static void greet(struct ofi_link *link, struct ofi_header header, const void *data, size_t size)
{
	if (size)
		memcpy(link->out + OFI_HEADER_SIZE, data, size);
	link->greeting = header;
	link->greeting.length = (uint32_t)size;
	link->greet = true;
	ofi_pump(link);
}

static void on_limit(struct dapl_timer *timer)
{
	struct ofi_link *link = container_of(timer, struct ofi_link, timer);

	ofi_enter(link->ia);
	if (link->state == OFI_OPEN)
		ofi_link_notify(link);
	else
		ofi_link_end(link, DAPL_CM_BROKEN);
	ofi_leave(link->ia);
}

void ofi_link_limit(struct ofi_link *link, int64_t milliseconds)
{
	dapl_timer_set(link->ia->core, &link->timer, dapl_now() + milliseconds * DAPL_MS, on_limit);
}

/* Only a transfer with more segments than libfabric takes is ever copied aside. */
static bool make_bounce(struct ofi_transfer *transfer, DAT_COUNT segments)
{
	if (segments > OFI_IOV_LIMIT && !transfer->bounce)
		transfer->bounce = malloc(OFI_PIECE);
	return segments <= OFI_IOV_LIMIT || transfer->bounce;
}

static bool join(struct ofi_link *link, struct dapl_ep *ep)
{
	DAT_COUNT out = ep->sq.max_segments;
	DAT_COUNT in = ep->srq ? ep->srq->max_segments : ep->rq.max_segments;

	if (ep->datagram) {
		ofi_datagram_enrol(ep);
		return true;
	}
	if (!make_bounce(&link->tx, out) || !make_bounce(&link->rx, DAPL_MAX(in, out)))
		return false;
	link->ep = ep;
	ofi_ep(ep)->link = link;
	return true;
}

static void dial(struct ofi_link *link, const struct dapl_conn *conn, int guess)
{
	union dapl_address address = conn->remote;
	size_t size = sizeof(address);

	dapl_address_set_port(&address, ofi_port(conn->qualifier));

	int error = fi_connect(link->fid, &address, OFI_MAGIC, OFI_MAGIC_SIZE);

	if (error)
		ofi_link_end(link,
			     error == -FI_ECONNREFUSED ? DAPL_CM_REFUSED : DAPL_CM_UNREACHABLE);
	else if (fi_getname(&link->fid->fid, &address, &size) == 0)
		link->socket = ofi_socket_adopt(link->ia->events.watch.fd, guess, &address, false);
}

DAT_RETURN ofi_connect(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ofi_ia *ia = ofi_ia(conn->ia);
	struct ofi_link *link = NULL;

	if (conn->remote.sa.sa_family != conn->ia->address.sa.sa_family)
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);

	ofi_enter(ia);
	int guess = ofi_sockets_guess(ia->events.watch.fd);
	int error = ofi_link_new(ia, ia->info, &link);
	if (!error && !join(link, conn->ep)) {
		ofi_link_free(link);
		error = -ENOMEM;
	}
	if (!error) {
		conn->cm = link;
		link->conn = conn;
		link->datagram = conn->datagram;
		greet(link,
		      (struct ofi_header){ .type = OFI_CONNECT,
					   .flags = conn->datagram ? OFI_UNRELIABLE : 0,
					   .key = conn->ep->obj.id,
					   .address = conn->qualifier },
		      data, size);
		dial(link, conn, guess);
	}
	ofi_leave(ia);
	return error ? dapl_errno_status(-error, "fi_endpoint", DAT_RESOURCE_TEP) : DAT_SUCCESS;
}

DAT_RETURN ofi_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ofi_link *link = conn->cm;

	ofi_enter(link->ia);
	bool joined = join(link, conn->ep);
	if (joined) {
		link->state = OFI_ACCEPTED;
		greet(link, (struct ofi_header){ .type = OFI_ACCEPT, .key = conn->ep->obj.id },
		      data, size);
	}
	ofi_leave(link->ia);
	return joined ? DAT_SUCCESS : DAPL_NO_MEMORY;
}

void ofi_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ofi_link *link = conn->cm;

	ofi_enter(link->ia);
	greet(link, (struct ofi_header){ .type = OFI_REJECT }, data, size);
	ofi_leave(link->ia);
}

void ofi_release(struct dapl_conn *conn)
{
	struct ofi_link *link = conn->cm;
	struct ofi_ia *ia = link->ia;

	link->conn = NULL;
	ofi_enter(ia);
	/* What is acknowledged completes, and what is posted gets its chance to go. */
	if (link->state == OFI_OPEN && link->ep && link->done != link->posted)
		ofi_settle(ia);
	if (!link->users)
		ofi_link_leave(link);
	ofi_leave(ia);
}

static void on_connect(struct ofi_link *link)
{
	const struct ofi_header *header = &link->header;
	struct ofi_ia *ia = link->ia;
	struct dapl_sp *sp = dapl_sp_find(ia->core, header->address);
	struct dapl_conn_request request = {
		.cm = link,
		.datagram = header->flags & OFI_UNRELIABLE,
		.data = link->in + OFI_HEADER_SIZE,
		.size = header->length,
	};
	size_t size = sizeof(request.remote);

	dapl_timer_cancel(ia->core, &link->timer);
	ofi_enter(ia);
	link->state = OFI_DECIDING;
	link->datagram = request.datagram;
	link->peer_qpn = header->key;
	bool alive = !link->ended && fi_getpeer(link->fid, &request.remote, &size) == 0;
	ofi_leave(ia);

	if (sp && alive) {
		request.remote_port = dapl_address_port(&request.remote);
		link->conn = dapl_cm_request(sp, &request);
	}
	if (link->conn)
		return;
	ofi_enter(ia);
	greet(link, (struct ofi_header){ .type = OFI_REFUSE }, NULL, 0);
	ofi_link_leave(link);
	ofi_leave(ia);
}

static void on_established(struct ofi_link *link)
{
	const struct ofi_header *header = &link->header;
	const void *data = link->in + OFI_HEADER_SIZE;

	ofi_enter(link->ia);
	link->state = OFI_OPEN;
	link->users = link->datagram;
	if (header->type == OFI_ACCEPT) {
		link->peer_qpn = header->key;
		greet(link, (struct ofi_header){ .type = OFI_READY }, NULL, 0);
	}
	ofi_leave(link->ia);

	if (link->datagram)
		dapl_cm_resolved(link->conn, link, link->peer_qpn, data, header->length);
	else
		dapl_cm_event(link->conn, DAPL_CM_ESTABLISHED, data, header->length);
}

/* The state changes only with the IA locked, and the frame stays as it is while it is held. */
static void take_held_frame(struct ofi_link *link)
{
	enum ofi_frame_type type = link->header.type;
	enum ofi_link_state state = link->state;
	bool in_place = true;

	if (state == OFI_GREETING && type == OFI_CONNECT)
		on_connect(link);
	else if ((state == OFI_ASKING && type == OFI_ACCEPT) ||
		 (state == OFI_ACCEPTED && type == OFI_READY))
		on_established(link);
	else if (state == OFI_ASKING && (type == OFI_REJECT || type == OFI_REFUSE))
		dapl_cm_event(link->conn, type == OFI_REJECT ? DAPL_CM_REJECTED : DAPL_CM_REFUSED,
			      link->in + OFI_HEADER_SIZE, link->header.length);
	else
		in_place = state == OFI_LEAVING;

	ofi_enter(link->ia);
	if (!in_place)
		ofi_link_close(link, DAPL_CM_BROKEN);
	ofi_expect_frame(link);
	ofi_settle(link->ia);
	ofi_leave(link->ia);
}

static void look_after(struct ofi_link *link)
{
	if (link->datagram && link->released && !link->users)
		ofi_link_leave(link);
	else if (link->paused && !link->halted && dapl_now() >= link->paused_until)
		ofi_request_fail(link, DAT_DTO_ERR_RECEIVER_NOT_READY);
	else if (link->paused && !link->halted)
		dapl_timer_set(link->ia->core, &link->timer, link->paused_until, on_limit);
}

static void bury(struct ofi_link *link)
{
	struct ofi_ia *ia = link->ia;

	if (link->conn)
		dapl_cm_event(link->conn, link->cause, NULL, 0);
	ofi_enter(ia);
	if (!link->users) {
		ofi_link_free(link);
		ofi_settle(ia);
	}
	ofi_leave(ia);
}

static void on_notice(struct dapl_task *task)
{
	struct ofi_link *link = container_of(task, struct ofi_link, notice);
	struct ofi_ia *ia = link->ia;

	ofi_enter(ia);
	bool ended = link->ended;
	if (ended) {
		if (link->fid && link->state == OFI_OPEN &&
		    ofi_socket_timed_out(link->socket, ia->settings.tcp_timeout_ms))
			link->cause = DAPL_CM_BROKEN;
		/* What came before the end still counts. */
		ofi_queue_drain(link);
		ofi_link_close(link, link->cause);
		ofi_settle(ia);
	} else if (link->state == OFI_OPEN) {
		look_after(link);
	}
	bool held = link->held;
	ofi_leave(ia);

	if (held)
		take_held_frame(link);
	if (ended)
		bury(link);
}

void ofi_link_notify(struct ofi_link *link)
{
	dapl_defer(link->ia->core, &link->notice, on_notice);
}
