/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins the state machine to the core above it, and to the mailbox and the locator below it. */
#include "common/provider.h"
#include "openib_common/route_adapter.h"
#include "openib_ucm/locator.h"
#include "openib_ucm/machine.h"
#include "openib_ucm/mailbox.h"

#include <search.h>
#include <stdlib.h>

enum {
	MAX_PARKED = 16384,
	/* Unanswered requests after which the listener is looked for again. */
	DOUBT_AFTER = 4,
	DOUBT_AFTER_HEARD = 6,
};

/* A silent listener may be swamped, and a lookup costs it far more than a request does. */
#define DOUBT_DELAY (8 * DAPL_SECOND)

/* Longest that a close waits for its last messages to be acknowledged. */
#define FAREWELL (700 * DAPL_MS)

struct ucm {
	struct dapl_ia *ia;
	struct route_adapter route;
	struct ucm_mailbox mailbox;
	struct ucm_locator locator;
	struct ucm_machine machine;
	struct dapl_timer timer;
	void *listeners; /* a tsearch() tree */
	struct dapl_list parked;
	unsigned parked_count;
};

struct ucm_listener {
	uint16_t port; /* first, as the tree's key */
	struct dapl_sp *sp;
	struct ucm_beacon beacon;
};

/* A request that awaits the path back to its sender. */
struct ucm_parked {
	struct ucm *ucm;
	struct dapl_list link;
	struct route_claim claim;
	struct route_peer from;
	struct wire_message request;
};

/* The owner of one of the machine's connections. */
struct ucm_link {
	struct ucm *ucm;
	struct dapl_conn *conn;
	struct ucm_conn *handshake; /* NULL while the listener is being looked for */
	struct route_peer peer;
	struct route_far_end far;
	struct wire_message request;
	struct ucm_query query;
	int patience; /* unanswered requests still to be borne */
};

static struct ucm *ucm_of(struct ucm_machine *machine)
{
	return container_of(machine, struct ucm, machine);
}

static void on_timer(struct dapl_timer *timer);

/* Follows every call of the machine. */
static void rearm(struct ucm *ucm)
{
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

/* On Ethernet the endpoint is where its messages come from, and that path is ready. */
static DAT_RETURN join(struct ucm_link *link, const struct wire_message *from_peer)
{
	struct ucm *ucm = link->ucm;
	struct ibv_ah_attr address = address_of(
		ucm, link->peer.lid, link->peer.lid ? from_peer->source.gid : link->peer.gid);

	route_drop(&link->far.claim);
	if (!route_claim_ready(&ucm->route.cache, &link->far.claim, &address))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	return route_join(&ucm->route, link->conn, &link->far, from_peer);
}

static void describe(struct ucm_link *link, const struct wire_message *request,
		     struct wire_message *message)
{
	const struct ucm *ucm = link->ucm;

	route_describe(&ucm->route, link->conn, ucm->route.port.gid, request, message);
	message->source.lid = route_ucm_lid(&ucm->route.port, &ucm->machine.self);
}

static void let_go(struct ucm_link *link)
{
	if (link->handshake)
		ucm_release(&link->ucm->machine, link->handshake);
	link->handshake = NULL;
	ucm_query_cancel(&link->query);
	route_leave(link->ucm->ia, &link->far);
	rearm(link->ucm);
}

static void cm_release(struct dapl_conn *conn)
{
	let_go(conn->cm);
	free(conn->cm);
}

/* The active side: find the listener's queue pair, then the path to it, then shake hands. */

static void on_path(struct route_claim *claim, bool reached)
{
	struct ucm_link *link = container_of(claim, struct ucm_link, far.claim);
	struct ucm *ucm = link->ucm;

	link->patience = DOUBT_AFTER;
	if (reached)
		link->handshake = ucm_connect(&ucm->machine, link, &link->peer, &link->request);
	rearm(ucm);
	if (!link->handshake)
		dapl_cm_event(link->conn, reached ? DAPL_CM_BROKEN : DAPL_CM_UNREACHABLE, NULL, 0);
}

static void approach(struct ucm_link *link)
{
	struct ibv_ah_attr address = address_of(link->ucm, link->peer.lid, link->peer.gid);

	route_claim(&link->ucm->route.cache, &link->far.claim, &address, on_path);
}

static void on_located(struct ucm_query *query, enum ucm_location location, uint32_t qpn)
{
	static const enum dapl_cm_event failures[] = {
		[UCM_FOUND] = DAPL_CM_REFUSED,
		[UCM_NO_LISTENER] = DAPL_CM_REFUSED,
		[UCM_NO_HOST] = DAPL_CM_UNREACHABLE,
		[UCM_NO_RESOURCES] = DAPL_CM_BROKEN,
	};
	struct ucm_link *link = container_of(query, struct ucm_link, query);

	if (location == UCM_FOUND && qpn != link->peer.qpn) {
		let_go(link);
		link->peer.qpn = qpn;
		approach(link);
	} else if (location == UCM_FOUND && link->handshake) {
		link->patience = DOUBT_AFTER;
	} else {
		dapl_cm_event(link->conn, failures[location], NULL, 0);
	}
}

/* The qualifier alone picks the listener: a QPN from a hint or an earlier answer may be wrong. */
static void locate(struct ucm_link *link)
{
	struct ucm *ucm = link->ucm;
	int64_t delay =
		link->handshake ? DOUBT_DELAY : verbs_ia(ucm->ia)->settings.ucm_rep_ms * DAPL_MS;

	ucm_locate(&ucm->locator, &link->query, link->peer.gid, link->request.dest_port,
		   link->peer.qpn, delay, on_located);
}

static DAT_RETURN cm_connect(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ucm *ucm = conn->ia->cm;
	struct route_peer peer;

	if (!route_ucm_target(&ucm->route.port, &conn->remote, &peer))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);

	struct ucm_link *link = calloc(1, sizeof(*link));

	if (!link)
		return DAPL_NO_MEMORY;
	conn->cm = link;
	link->ucm = ucm;
	link->conn = conn;
	link->peer = peer;
	link->request.dest_port = (uint16_t)conn->qualifier;
	link->request.dest = route_ucm_block(&ucm->route.port, &peer);
	link->request.dest.qpn = 0;
	describe(link, NULL, &link->request);
	wire_set_data(&link->request, data, size);
	if (peer.qpn)
		approach(link);
	else
		locate(link);
	return DAT_SUCCESS;
}

/* The passive side. */

static int compare_ports(const void *left, const void *right)
{
	return *(const uint16_t *)left - *(const uint16_t *)right;
}

static void cm_unlisten(struct dapl_sp *sp)
{
	struct ucm *ucm = sp->obj.ia->cm;
	struct ucm_listener *listener = sp->cm;

	tdelete(listener, &ucm->listeners, compare_ports);
	ucm_beacon_close(&listener->beacon);
	free(listener);
}

static DAT_RETURN cm_listen(struct dapl_sp *sp)
{
	struct ucm *ucm = sp->obj.ia->cm;
	struct ucm_listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return DAPL_NO_MEMORY;
	listener->port = (uint16_t)sp->qualifier;
	listener->sp = sp;

	struct ucm_listener **holder = tsearch(listener, &ucm->listeners, compare_ports);

	if (!holder || *holder != listener) {
		free(listener);
		return holder ? DAT_CONN_QUAL_IN_USE : DAPL_NO_MEMORY;
	}
	sp->cm = listener;
	if (!ucm_locator_works(&ucm->locator))
		return DAT_SUCCESS;

	DAT_RETURN ret = ucm_beacon_open(&listener->beacon, &ucm->locator, listener->port);

	if (ret != DAT_SUCCESS)
		cm_unlisten(sp);
	return ret;
}

static void *host_request(struct ucm_machine *machine, struct ucm_conn *handshake,
			  const struct wire_message *request)
{
	struct ucm *ucm = ucm_of(machine);
	struct ucm_listener **listener = tfind(&request->dest_port, &ucm->listeners, compare_ports);
	struct ucm_link *link = listener ? calloc(1, sizeof(*link)) : NULL;

	if (!link) {
		dapl_count(ucm->ia, DCNT_IA_CM_ERR_REJ_TX);
		return NULL;
	}
	link->ucm = ucm;
	link->handshake = handshake;
	link->peer = handshake->key.peer;
	link->request = *request;

	struct ibv_ah_attr address = address_of(ucm, link->peer.lid, link->peer.gid);
	struct dapl_conn_request arrival = {
		.cm = link,
		.remote = route_ucm_address(&ucm->route.port, &link->peer),
		.remote_port = request->source_port,
		.datagram = request->source.qp_type == WIRE_QP_UD,
		.data = request->data,
		.size = request->size,
	};

	link->conn = dapl_cm_request((*listener)->sp, &arrival);
	if (!link->conn) {
		free(link);
		return NULL;
	}
	/* Keeps the path ready for the accept. */
	route_claim_ready(&ucm->route.cache, &link->far.claim, &address);
	return link;
}

static DAT_RETURN cm_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ucm_link *link = conn->cm;
	struct wire_message reply = { 0 };
	DAT_RETURN ret = join(link, &link->request);

	if (ret != DAT_SUCCESS)
		return ret;
	describe(link, &link->request, &reply);
	wire_set_data(&reply, data, size);
	ucm_accept(&link->ucm->machine, link->handshake, &reply);
	rearm(link->ucm);
	return DAT_SUCCESS;
}

static void cm_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	struct ucm_link *link = conn->cm;

	ucm_reject(&link->ucm->machine, link->handshake, data, size);
}

/* The machine's host. */

static int64_t host_now(struct ucm_machine *machine)
{
	(void)machine;
	return dapl_now();
}

static bool host_send(struct ucm_machine *machine, const struct route_peer *to,
		      const struct wire_message *message)
{
	return ucm_mailbox_send(&ucm_of(machine)->mailbox, to, message);
}

static bool host_join(struct ucm_machine *machine, void *owner, const struct wire_message *reply)
{
	(void)machine;
	return join(owner, reply) == DAT_SUCCESS;
}

static void host_event(struct ucm_machine *machine, void *owner, enum ucm_event event,
		       const struct wire_message *cause)
{
	struct ucm_link *link = owner;
	bool can_locate = ucm_locator_works(&ucm_of(machine)->locator);

	if (event != UCM_UNANSWERED)
		ucm_query_cancel(&link->query);
	if (event == UCM_ESTABLISHED) {
		route_establish(link->conn, &link->far, cause->data, cause->size);
	} else if (event == UCM_HEARD) {
		link->patience = DOUBT_AFTER_HEARD;
	} else if (event == UCM_UNANSWERED) {
		if (can_locate && link->patience && !--link->patience)
			locate(link);
	} else if (event == UCM_REFUSED && can_locate) {
		let_go(link);
		locate(link);
	} else if (event == UCM_REJECTED) {
		dapl_cm_event(link->conn, DAPL_CM_REJECTED, cause->data, cause->size);
	} else {
		dapl_cm_event(link->conn,
			      event == UCM_REFUSED  ? DAPL_CM_REFUSED
			      : event == UCM_FAILED ? DAPL_CM_BROKEN
						    : DAPL_CM_DISCONNECTED,
			      NULL, 0);
	}
}

static void host_count(struct ucm_machine *machine, DAT_IA_COUNTERS counter)
{
	dapl_count(ucm_of(machine)->ia, counter);
}

static const struct ucm_host host = { host_now,  host_send,  host_request,
				      host_join, host_event, host_count };

/* The mailbox's callbacks. */

static void unpark(struct ucm_parked *parked)
{
	parked->ucm->parked_count--;
	dapl_list_remove(&parked->link);
	route_drop(&parked->claim);
	free(parked);
}

static void on_path_back(struct route_claim *claim, bool reached)
{
	struct ucm_parked *parked = container_of(claim, struct ucm_parked, claim);
	struct ucm *ucm = parked->ucm;

	if (reached)
		ucm_machine_receive(&ucm->machine, &parked->from, &parked->request);
	else
		dapl_count(ucm->ia, DCNT_IA_CM_ERR);
	unpark(parked);
	rearm(ucm);
}

static void park(struct ucm *ucm, const struct route_peer *from, const struct wire_message *request)
{
	struct ibv_ah_attr address = address_of(ucm, from->lid, from->gid);
	struct ucm_parked *parked = ucm->parked_count < MAX_PARKED ? malloc(sizeof(*parked)) : NULL;

	if (!parked) {
		dapl_count(ucm->ia, DCNT_IA_CM_ERR_REQ_FULLQ);
		return;
	}
	*parked = (struct ucm_parked){ .ucm = ucm, .from = *from, .request = *request };
	dapl_list_append(&ucm->parked, &parked->link);
	ucm->parked_count++;
	route_claim(&ucm->route.cache, &parked->claim, &address, on_path_back);
}

static void on_message(struct ucm_mailbox *mailbox, const struct route_peer *from,
		       const struct wire_message *message)
{
	struct ucm *ucm = container_of(mailbox, struct ucm, mailbox);

	if (message->op == WIRE_REQ) {
		park(ucm, from, message);
		return;
	}
	ucm_machine_receive(&ucm->machine, from, message);
	rearm(ucm);
}

static void on_room(struct ucm_mailbox *mailbox)
{
	struct ucm *ucm = container_of(mailbox, struct ucm, mailbox);

	ucm_machine_flush(&ucm->machine);
	rearm(ucm);
}

/* The adapter. */

static void destroy(struct ucm *ucm)
{
	dapl_timer_cancel(ucm->ia, &ucm->timer);
	dapl_list_for_each(link, &ucm->parked)
		unpark(container_of(link, struct ucm_parked, link));
	ucm_machine_fini(&ucm->machine);
	ucm_locator_close(&ucm->locator);
	ucm_mailbox_close(&ucm->mailbox);
	route_close(&ucm->route, ucm->ia);
	free(ucm);
}

static void cm_close(struct dapl_ia *ia)
{
	struct ucm *ucm = ia->cm;
	int64_t deadline = dapl_now() + FAREWELL;

	/* No kernel will tell the peers for us. */
	while (!ia->query_only && !verbs_ia(ia)->lost && dapl_now() < deadline &&
	       !(ucm_machine_settled(&ucm->machine) && ucm_mailbox_drained(&ucm->mailbox)))
		dapl_service_step(ia, deadline);
	destroy(ucm);
}

static DAT_RETURN start(struct ucm *ucm)
{
	DAT_RETURN ret = ucm_mailbox_open(&ucm->mailbox, &ucm->route.cache, on_message, on_room);

	if (ret != DAT_SUCCESS)
		return ret;

	struct route_peer self = route_ucm_self(&ucm->route.port, ucm->mailbox.qp->qp_num);
	union dapl_address address;

	ucm_machine_init(&ucm->machine, &host, &verbs_ia(ucm->ia)->settings, &self, dapl_random());
	if (route_own_ipv4(&ucm->route.port, &address))
		return ucm_locator_open(&ucm->locator, ucm->ia, &address, self.qpn);
	return DAT_SUCCESS;
}

static DAT_RETURN cm_open(struct dapl_ia *ia, const char *params)
{
	struct ucm *ucm = calloc(1, sizeof(*ucm));
	DAT_RETURN ret = ucm ? route_open(&ucm->route, ia, params) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(ucm);
		return ret;
	}
	ia->cm = ucm;
	ucm->ia = ia;
	dapl_list_init(&ucm->parked);
	ret = ia->query_only ? DAT_SUCCESS : start(ucm);
	if (ret != DAT_SUCCESS) {
		destroy(ucm);
		return ret;
	}

	struct route_peer self = route_ucm_self(&ucm->route.port, ucm->machine.self.qpn);

	ia->address = route_ucm_address(&ucm->route.port, &self);
	return DAT_SUCCESS;
}

const struct dapl_cm dapl_cm = {
	.name = "ucm",
	.open = cm_open,
	.close = cm_close,
	.listen = cm_listen,
	.unlisten = cm_unlisten,
	.connect = cm_connect,
	.accept = cm_accept,
	.reject = cm_reject,
	.release = cm_release,
};
