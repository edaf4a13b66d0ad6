/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing a ucm adapter, its listeners, and changes of its port. */
#include "openib_ucm/ucm.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* The longest that a close waits for its last messages to be acknowledged. */
#define CLOSE_TIMEOUT (700 * DAPL_MS)

struct ucm_listener {
	uint16_t port; /* first, as the tree's key */
	struct dapl_sp *sp;
	struct dapl_list link;
	struct ucm_responder responder;
};

static int compare_ports(const void *left, const void *right)
{
	return *(const uint16_t *)left - *(const uint16_t *)right;
}

struct dapl_sp *ucm_find_listener(struct ucm *ucm, uint16_t port)
{
	struct ucm_listener **found = tfind(&port, &ucm->listeners_by_port, compare_ports);

	return found ? (*found)->sp : NULL;
}

static void ucm_unlisten(struct dapl_sp *sp)
{
	struct ucm *ucm = sp->obj.ia->cm;
	struct ucm_listener *listener = sp->cm;

	tdelete(listener, &ucm->listeners_by_port, compare_ports);
	dapl_list_remove(&listener->link);
	ucm_responder_close(&listener->responder);
	free(listener);
}

static DAT_RETURN ucm_listen(struct dapl_sp *sp)
{
	struct ucm *ucm = sp->obj.ia->cm;
	struct ucm_listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return DAPL_NO_MEMORY;
	listener->port = (uint16_t)sp->qualifier;
	listener->sp = sp;

	struct ucm_listener **holder = tsearch(listener, &ucm->listeners_by_port, compare_ports);

	if (!holder || *holder != listener) {
		free(listener);
		return holder ? DAT_CONN_QUAL_IN_USE : DAPL_NO_MEMORY;
	}
	sp->cm = listener;
	dapl_list_append(&ucm->listeners, &listener->link);

	/*
	 * Where the IA address includes the CM QP, every process of a job may listen on the same
	 * qualifier. Where it is an IPv4 address, the qualifier must tell the processes apart.
	 */
	bool exclusive = sp->any_qualifier || ucm->ia->address.sa.sa_family == AF_INET;
	DAT_RETURN ret =
		ucm_responder_open(&listener->responder, &ucm->resolver, listener->port, exclusive);

	if (ret != DAT_SUCCESS)
		ucm_unlisten(sp);
	return ret;
}

static DAT_CONN_QUAL qualifier_of_port(uint16_t port)
{
	return ucm_listener_port(port);
}

static void publish_address(struct ucm *ucm)
{
	ucm->machine.self = route_ucm_self(&ucm->route.port, ucm->machine.self.qpn);
	ucm->ia->address = route_ucm_address(&ucm->route.port, &ucm->machine.self);
}

static void on_port_changed(struct dapl_ia *ia)
{
	struct ucm *ucm = ia->cm;
	unsigned changes = route_refresh(&ucm->route);

	if (changes & ROUTE_NEW_PKEY)
		ucm_cm_qp_restart(&ucm->cm_qp);
	if (!(changes & ROUTE_NEW_ADDRESS))
		return;
	publish_address(ucm);
	dapl_list_for_each(link, &ucm->listeners)
		ucm_responder_rebind(&container_of(link, struct ucm_listener, link)->responder);
}

static void destroy(struct ucm *ucm)
{
	dapl_timer_cancel(ucm->ia, &ucm->timer);
	ucm_drop_pending(ucm);
	ucm_machine_fini(&ucm->machine);
	ucm_resolver_close(&ucm->resolver);
	ucm_cm_qp_close(&ucm->cm_qp);
	route_close(&ucm->route);
	free(ucm);
}

static void ucm_close(struct dapl_ia *ia)
{
	struct ucm *ucm = ia->cm;
	int64_t deadline = dapl_now() + CLOSE_TIMEOUT;

	/* The kernel knows nothing of these connections, so only our messages tell the peers. */
	while (!ia->query_only && !verbs_ia(ia)->lost && dapl_now() < deadline &&
	       !(ucm_machine_settled(&ucm->machine) && ucm_cm_qp_drained(&ucm->cm_qp)))
		dapl_service_step(ia, deadline);
	destroy(ucm);
}

/* Each disconnect is sent once, since hearing the answers would take the service thread. */
static void ucm_exiting(struct dapl_ia *ia)
{
	struct ucm *ucm = ia->cm;
	int64_t deadline = dapl_now() + CLOSE_TIMEOUT;

	for (struct dapl_ep *ep = NULL; (ep = dapl_ia_next_ep(ia, ep));)
		if (ep->conn && ep->conn->cm)
			ucm_cm_hang_up(ep->conn);
	for (unsigned rounds = 0; !verbs_ia(ia)->lost && dapl_now() < deadline;
	     dapl_backoff(&rounds))
		if (ucm_machine_flush(&ucm->machine) && ucm_cm_qp_drained(&ucm->cm_qp))
			return;
}

static DAT_RETURN start(struct ucm *ucm)
{
	const struct verbs_settings *settings = ucm->route.port.settings;
	DAT_RETURN ret = ucm_cm_qp_open(&ucm->cm_qp, &ucm->route.cache, settings->ucm_qp_size,
					ucm_on_message, ucm_on_send_room);

	if (ret != DAT_SUCCESS)
		return ret;

	struct route_peer self = route_ucm_self(&ucm->route.port, ucm->cm_qp.qp->qp_num);

	ucm_machine_init(&ucm->machine, &ucm_machine_host, settings, &self, dapl_random());
	return ucm_resolver_open(&ucm->resolver, ucm->ia, &ucm->route.port, settings, self.qpn);
}

static DAT_RETURN ucm_open(struct dapl_ia *ia, const char *params)
{
	static const struct verbs_hooks hooks = { .port_changed = on_port_changed };
	struct ucm *ucm = calloc(1, sizeof(*ucm));
	DAT_RETURN ret = ucm ? route_open(&ucm->route, ia, params, &hooks) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(ucm);
		return ret;
	}
	ia->cm = ucm;
	ucm->ia = ia;
	dapl_list_init(&ucm->listeners);
	dapl_list_init(&ucm->pending);
	ret = ia->query_only ? DAT_SUCCESS : start(ucm);
	if (ret == DAT_SUCCESS)
		publish_address(ucm);
	else
		destroy(ucm);
	return ret;
}

const struct dapl_cm dapl_cm = {
	.name = "ucm",
	.open = ucm_open,
	.close = ucm_close,
	.listen = ucm_listen,
	.unlisten = ucm_unlisten,
	.qualifier_of_port = qualifier_of_port,
	.connect = ucm_cm_connect,
	.accept = ucm_cm_accept,
	.reject = ucm_cm_reject,
	.release = ucm_cm_release,
	.exiting = ucm_exiting,
};
