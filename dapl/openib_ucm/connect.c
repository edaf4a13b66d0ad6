/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins the core's connections to the state machine, and the machine to the CM QP. */
#include "openib_ucm/ucm.h"

#include <stdlib.h>
#include <string.h>

enum {
	MAX_PENDING = 16384,
	/* After this many unanswered requests the listener is looked up again, as it may have
	 * moved. */
	RECHECK_AFTER = 4,
	RECHECK_AFTER_WAIT = 6, /* if it has already said that it has the request */
};

/* A silent listener may be overloaded, and a lookup costs it far more than a request does. */
#define RECHECK_RETRY_DELAY (8 * DAPL_SECOND)

/* One of the core's connections. It owns a connection of the state machine. */
struct ucm_id {
	struct ucm *ucm;
	struct dapl_conn *conn;
	struct ucm_conn *handshake; /* NULL until the listener and the path to it are found */
	struct route_peer peer;
	struct route_remote remote;
	struct wire_message request;

	/* The active side's. */
	struct ucm_query query;
	unsigned unanswered; /* requests since the peer was last heard */
	unsigned recheck_at;
};

/* A request that waits for the path back to its sender. */
struct ucm_pending {
	struct ucm *ucm;
	struct dapl_list link;
	struct route_ref ref;
	struct route_peer from;
	struct wire_message request;
};

static struct ucm *ucm_of(struct ucm_machine *machine)
{
	return container_of(machine, struct ucm, machine);
}

static void on_timer(struct dapl_timer *timer);

/* Must follow every call of the machine, since any of them may move its deadline. */
static void rearm(struct ucm *ucm)
{
	dapl_ia_assert_locked(ucm->ia);
	dapl_timer_set(ucm->ia, &ucm->timer, ucm_machine_deadline(&ucm->machine), on_timer);
}

static void on_timer(struct dapl_timer *timer)
{
	struct ucm *ucm = container_of(timer, struct ucm, timer);

	ucm_machine_expire(&ucm->machine);
	rearm(ucm);
}

static struct ibv_ah_attr address_of(const struct ucm *ucm, uint16_t lid, const uint8_t *gid)
{
	return route_address(&ucm->route.port, ucm->route.port.gid, lid, gid);
}

/* On Ethernet the peer's endpoint has the GID that its messages come from, whose path is ready. */
static DAT_RETURN connect_qp(struct ucm_id *id, const struct wire_message *from_peer)
{
	struct ucm *ucm = id->ucm;
	struct ibv_ah_attr address =
		address_of(ucm, id->peer.lid, id->peer.lid ? from_peer->source.gid : id->peer.gid);

	route_put(&id->remote.ref);
	if (!route_try_get(&ucm->route.cache, &id->remote.ref, &address))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	return route_connect_ep(&ucm->route, id->conn, &id->remote, from_peer);
}

static void describe(struct ucm_id *id, const struct wire_message *request,
		     struct wire_message *message)
{
	const struct ucm *ucm = id->ucm;

	route_describe(&ucm->route, id->conn, ucm->route.port.gid, request, message);
	message->source.lid = route_ucm_lid(&ucm->route.port, &ucm->machine.self);
}

static void stop_handshake(struct ucm_id *id)
{
	if (id->handshake)
		ucm_release(&id->ucm->machine, id->handshake);
	id->handshake = NULL;
	ucm_query_cancel(&id->query);
	route_remote_fini(id->ucm->ia, &id->remote);
	rearm(id->ucm);
}

void ucm_cm_hang_up(struct dapl_conn *conn)
{
	stop_handshake(conn->cm);
}

void ucm_cm_release(struct dapl_conn *conn)
{
	stop_handshake(conn->cm);
	free(conn->cm);
}

/* The active side finds the listener's CM QP, then the path to it, and then sends the request. */

static void on_path(struct route_ref *ref, bool reached)
{
	struct ucm_id *id = container_of(ref, struct ucm_id, remote.ref);
	struct ucm *ucm = id->ucm;

	if (!reached) {
		route_explain_no_path(id->conn, ref);
		dapl_cm_event(id->conn, DAPL_CM_UNREACHABLE, NULL, 0);
		return;
	}
	id->unanswered = 0;
	id->recheck_at = RECHECK_AFTER;
	id->request.dest = route_ucm_block(&ucm->route.port, &id->peer);
	id->request.dest.qpn = 0;
	id->handshake = ucm_connect(&ucm->machine, id, &id->peer, &id->request);
	rearm(ucm);
	if (!id->handshake) {
		dapl_conn_explain(id->conn, "memory or ucm's source ports have run out");
		dapl_cm_event(id->conn, DAPL_CM_BROKEN, NULL, 0);
	}
}

static void find_path(struct ucm_id *id)
{
	struct ibv_ah_attr address = address_of(id->ucm, id->peer.lid, id->peer.gid);

	route_get(&id->ucm->route.cache, &id->remote.ref, &address, on_path);
}

static void explain_lookup(const struct ucm_id *id, const char *cause)
{
	dapl_conn_explain(id->conn, "looking up the listener on %s port %u: %s",
			  id->ucm->resolver.ops == &ucm_udp_ops ? "UDP" : "librdmacm's",
			  ucm_lookup_port(id->request.dest_port), cause);
}

static void on_resolved(struct ucm_query *query, const struct ucm_lookup_result *result)
{
	static const enum dapl_cm_event failures[] = {
		[UCM_FOUND] = DAPL_CM_REFUSED, /* it is the adapter that has just refused */
		[UCM_NO_LISTENER] = DAPL_CM_REFUSED,
		[UCM_NO_PATH] = DAPL_CM_UNREACHABLE,
		[UCM_NO_RESOURCES] = DAPL_CM_BROKEN,
	};
	struct ucm_id *id = container_of(query, struct ucm_id, query);

	if (result->cause)
		explain_lookup(id, result->cause);
	else
		route_clear_cause(id->conn);

	if (result->status == UCM_FOUND && !route_same_peer(&result->peer, &id->peer)) {
		stop_handshake(id);
		id->peer = result->peer;
		find_path(id);
	} else if (result->status == UCM_FOUND && id->handshake) {
		id->recheck_at = id->unanswered + RECHECK_AFTER;
	} else {
		dapl_cm_event(id->conn, failures[result->status], NULL, 0);
	}
}

/*
 * Looks up the listener, unless the address names no IPv4 host. Given one, the qualifier alone
 * picks the listener: a QPN from a hint or from an earlier answer may be out of date.
 */
static bool resolve(struct ucm_id *id)
{
	struct ucm *ucm = id->ucm;
	union dapl_address host;

	if (!route_ucm_host(&ucm->route.port, &id->conn->remote, &id->peer, &host))
		return false;
	if (!id->handshake)
		explain_lookup(id, "no answer came, so it is stopped or behind a firewall");
	ucm_resolve(&ucm->resolver, &id->query, host, id->request.dest_port, &id->peer,
		    id->handshake ? RECHECK_RETRY_DELAY
				  : ucm->machine.settings->ucm_rep_ms * DAPL_MS,
		    on_resolved);
	return true;
}

DAT_RETURN ucm_cm_connect(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ucm *ucm = conn->ia->cm;
	struct route_peer peer;

	if (!route_ucm_target(&ucm->route.port, &conn->remote, conn->qualifier, &peer))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	if (route_other_subnet(&ucm->route.port, peer.gid)) {
		dapl_warn(conn->ia, "dat_ep_connect: %s", ROUTE_OTHER_SUBNET);
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	}

	struct ucm_id *id = calloc(1, sizeof(*id));

	if (!id)
		return DAPL_NO_MEMORY;
	conn->cm = id;
	id->ucm = ucm;
	id->conn = conn;
	id->peer = peer;
	id->request.dest_port = (uint16_t)conn->qualifier;
	describe(id, NULL, &id->request);
	wire_set_data(&id->request, data, size);
	if (peer.qpn)
		find_path(id);
	else
		resolve(id);
	return DAT_SUCCESS;
}

static void on_unanswered(struct ucm_id *id)
{
	dapl_conn_explain(id->conn,
			  "its QP %#x does not answer: the process has ended or is stopped, or "
			  "DAPL_IB_PKEY or DAPL_IB_GID_INDEX differs between the two sides",
			  id->peer.qpn);
	if (ucm_out_of_retries(id->ucm->machine.settings, ++id->unanswered))
		dapl_cm_event(id->conn, DAPL_CM_UNREACHABLE, NULL, 0);
	else if (id->unanswered == id->recheck_at)
		resolve(id);
}

static void on_refused(struct ucm_id *id)
{
	stop_handshake(id);
	if (!resolve(id))
		dapl_cm_event(id->conn, DAPL_CM_REFUSED, NULL, 0);
}

/* The passive side. */

static void *host_request(struct ucm_machine *machine, struct ucm_conn *handshake,
			  const struct wire_message *request)
{
	struct ucm *ucm = ucm_of(machine);
	struct dapl_sp *sp = ucm_find_listener(ucm, request->dest_port);
	struct ucm_id *id = sp ? calloc(1, sizeof(*id)) : NULL;

	if (!id) {
		dapl_count(ucm->ia, DCNT_IA_CM_ERR_REJ_TX);
		return NULL;
	}
	id->ucm = ucm;
	id->handshake = handshake;
	id->peer = handshake->key.peer;
	id->request = *request;

	struct ibv_ah_attr address = address_of(ucm, id->peer.lid, id->peer.gid);
	struct route_peer sender = id->peer;

	/* On InfiniBand a datagram usually has no GRH, so only the message gives its sender's GID.
	 */
	if (sender.lid)
		memcpy(sender.gid, request->source.gid, sizeof(sender.gid));

	struct dapl_conn_request arrival = {
		.cm = id,
		.remote = route_ucm_address(&ucm->route.port, &sender),
		.remote_port = request->source_port,
		.datagram = request->source.qp_type == WIRE_QP_UD,
		.data = request->data,
		.size = request->size,
	};

	id->conn = dapl_cm_request(sp, &arrival);
	if (!id->conn) {
		free(id);
		return NULL;
	}
	/* Holding the path keeps it ready for the accept. */
	route_try_get(&ucm->route.cache, &id->remote.ref, &address);
	return id;
}

DAT_RETURN ucm_cm_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ucm_id *id = conn->cm;
	struct wire_message reply = { 0 };
	DAT_RETURN ret = connect_qp(id, &id->request);

	if (ret != DAT_SUCCESS)
		return ret;
	describe(id, &id->request, &reply);
	wire_set_data(&reply, data, size);
	ucm_accept(&id->ucm->machine, id->handshake, &reply);
	rearm(id->ucm);
	return DAT_SUCCESS;
}

void ucm_cm_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ucm_id *id = conn->cm;

	ucm_reject(&id->ucm->machine, id->handshake, data, size);
}

/* What the machine calls. */

static int64_t host_now(struct ucm_machine *machine)
{
	(void)machine;
	return dapl_now();
}

static bool host_send(struct ucm_machine *machine, const struct route_peer *to,
		      const struct wire_message *message)
{
	return ucm_cm_qp_send(&ucm_of(machine)->cm_qp, to, message);
}

static bool host_connect_qp(struct ucm_machine *machine, void *owner,
			    const struct wire_message *reply)
{
	(void)machine;
	return connect_qp(owner, reply) == DAT_SUCCESS;
}

static void host_event(struct ucm_machine *machine, void *owner, enum ucm_event event,
		       const struct wire_message *cause)
{
	struct ucm_id *id = owner;

	(void)machine;
	if (event != UCM_UNANSWERED) {
		ucm_query_cancel(&id->query);
		route_clear_cause(id->conn);
	}
	switch (event) {
	case UCM_ESTABLISHED:
		route_establish(id->conn, &id->remote, cause->data, cause->size);
		break;
	case UCM_WAITING:
		id->unanswered = 0;
		id->recheck_at = RECHECK_AFTER_WAIT;
		break;
	case UCM_UNANSWERED:
		on_unanswered(id);
		break;
	case UCM_REFUSED:
		on_refused(id);
		break;
	case UCM_REJECTED:
		dapl_cm_event(id->conn, DAPL_CM_REJECTED, cause->data, cause->size);
		break;
	case UCM_FAILED:
		dapl_conn_explain(id->conn, ROUTE_QP_FAILED);
		dapl_cm_event(id->conn, DAPL_CM_BROKEN, NULL, 0);
		break;
	case UCM_DISCONNECTED:
		dapl_cm_event(id->conn, DAPL_CM_DISCONNECTED, NULL, 0);
		break;
	}
}

static void host_count(struct ucm_machine *machine, DAT_IA_COUNTERS counter)
{
	dapl_count(ucm_of(machine)->ia, counter);
}

const struct ucm_host ucm_machine_host = { host_now,        host_send,  host_request,
					   host_connect_qp, host_event, host_count };

/* What the CM QP calls. */

static void free_pending(struct ucm_pending *pending)
{
	pending->ucm->pending_count--;
	dapl_list_remove(&pending->link);
	route_put(&pending->ref);
	free(pending);
}

void ucm_drop_pending(struct ucm *ucm)
{
	dapl_list_for_each(link, &ucm->pending)
		free_pending(container_of(link, struct ucm_pending, link));
}

static void on_path_back(struct route_ref *ref, bool reached)
{
	struct ucm_pending *pending = container_of(ref, struct ucm_pending, ref);
	struct ucm *ucm = pending->ucm;
	char peer[ROUTE_TEXT_SIZE];

	if (reached) {
		ucm_machine_receive(&ucm->machine, &pending->from, &pending->request);
	} else {
		dapl_count(ucm->ia, DCNT_IA_CM_ERR);
		dapl_warn(ucm->ia,
			  "dropped a connection request, since there is no path back to %s",
			  route_ref_text(ref, peer));
	}
	free_pending(pending);
	rearm(ucm);
}

static void add_pending(struct ucm *ucm, const struct route_peer *from,
			const struct wire_message *request)
{
	struct ibv_ah_attr address = address_of(ucm, from->lid, from->gid);
	struct ucm_pending *pending =
		ucm->pending_count < MAX_PENDING ? malloc(sizeof(*pending)) : NULL;

	if (!pending) {
		dapl_count(ucm->ia, DCNT_IA_CM_ERR_REQ_FULLQ);
		return;
	}
	*pending = (struct ucm_pending){ .ucm = ucm, .from = *from, .request = *request };
	dapl_list_append(&ucm->pending, &pending->link);
	ucm->pending_count++;
	route_get(&ucm->route.cache, &pending->ref, &address, on_path_back);
}

void ucm_on_message(struct ucm_cm_qp *cm_qp, const struct route_peer *from,
		    const struct wire_message *message)
{
	struct ucm *ucm = container_of(cm_qp, struct ucm, cm_qp);

	if (message->op == WIRE_REQ) {
		add_pending(ucm, from, message);
		return;
	}
	ucm_machine_receive(&ucm->machine, from, message);
	rearm(ucm);
}

void ucm_on_send_room(struct ucm_cm_qp *cm_qp)
{
	struct ucm *ucm = container_of(cm_qp, struct ucm, cm_qp);

	ucm_machine_flush(&ucm->machine);
	rearm(ucm);
}
