/* SPDX-License-Identifier: BSD-2-Clause */
/* The core's third layer: endpoints and their connections. All of it needs the IA locked. */
#ifndef DAPL_CONN_H
#define DAPL_CONN_H

#include "common/queue/queue.h"

/* ep_state.c: the lifecycle, and what the transport is told of it */

/* Also sets what a post to a reliable endpoint's send queue does. */
void dapl_ep_set_state(struct dapl_ep *ep, enum dapl_ep_state state);
/* These three need no lock. The second is DAT_INVALID_STATE, with the subtype for the state. */
DAT_EP_STATE dapl_ep_dat_state(const struct dapl_ep *ep);
DAT_RETURN dapl_ep_bad_state(const struct dapl_ep *ep);
const char *dapl_ep_state_name(const struct dapl_ep *ep);

/* Whether a service point or a connection request has a claim on it. */
static inline bool dapl_ep_is_reserved(const struct dapl_ep *ep)
{
	return ep->state == DAPL_EP_RESERVED || ep->state == DAPL_EP_REQUESTED ||
	       ep->state == DAPL_EP_TENTATIVE;
}

/* Whether receives go to the transport as they are posted. */
static inline bool dapl_ep_is_receiving(const struct dapl_ep *ep)
{
	return ep->rq.mode == DAPL_WQ_LIVE || ep->rq.mode == DAPL_WQ_METERED;
}

/* Gives the endpoint to the transport, if it has a zone and is not there already. */
DAT_RETURN dapl_ep_attach(struct dapl_ep *ep);
/* Takes it back with its receives, in the state that it was in. */
void dapl_ep_detach(struct dapl_ep *ep);
/* In DAPL_EP_CLOSING: takes it back, and flushes its work. `used`: it has had a connection. */
void dapl_ep_flush(struct dapl_ep *ep, bool used);

/*
 * Calls `begin`, which starts a handshake, with the endpoint attached and its receives passed on.
 * If that fails, the endpoint is left as it was.
 */
typedef DAT_RETURN dapl_handshake_fn(struct dapl_conn *conn, struct dapl_ep *ep, const void *data,
				     size_t size);
DAT_RETURN dapl_ep_start(struct dapl_ep *ep, dapl_handshake_fn *begin, struct dapl_conn *conn,
			 const void *data, size_t size);
/* Has receives posted at once, checking the watermarks if there are any. */
void dapl_ep_start_receiving(struct dapl_ep *ep);

/* ep.c: making, resetting and freeing */

/* Checks the handle, locks the IA, lets arrivals take effect, and calls `control`. */
typedef DAT_RETURN dapl_ep_control_fn(struct dapl_ep *ep, const void *argument);
DAT_RETURN dapl_ep_control(DAT_EP_HANDLE handle, dapl_ep_control_fn *control, const void *argument);

/* An endpoint with default attributes and nothing else, for a request to come with. */
struct dapl_ep *dapl_ep_new_bare(struct dapl_ia *ia, bool datagram);
void dapl_ep_destroy(struct dapl_ep *ep);

/* ep_config.c: zone, EVDs and attributes */

struct dapl_ep_config {
	struct dapl_pz *pz;
	struct dapl_evd *recv_evd, *request_evd, *connect_evd;
	DAT_EP_ATTR attr;
};

DAT_EP_ATTR dapl_ep_default_attr(const struct dapl_ia *ia);
/* Checks the handles and attributes of `param`. `bad_attr` is the code for a bad attribute. */
DAT_RETURN dapl_ep_check_config(struct dapl_ia *ia, const DAT_EP_PARAM *param, DAT_RETURN bad_attr,
				struct dapl_ep_config *config);
/* On a detached endpoint. Held receives are kept. A failure changes nothing. */
DAT_RETURN dapl_ep_configure(struct dapl_ep *ep, const struct dapl_ep_config *config);
void dapl_ep_unconfigure(struct dapl_ep *ep);

/* conn.c: a connection's memory, and its private data */

struct dapl_conn *dapl_conn_new(struct dapl_ia *ia);
/* Gives the connection back to its manager, if that is owed. */
void dapl_conn_release(struct dapl_conn *conn);
/* Releases it and frees it. */
void dapl_conn_free(struct dapl_conn *conn);
void dapl_conn_forget_cause(struct dapl_conn *conn);

/* `bad_size` is the code for a bad size; the data is the next argument. */
DAT_RETURN dapl_check_private_data(const struct dapl_ia *ia, DAT_COUNT size, const void *data,
				   DAT_RETURN bad_size);
void dapl_private_data_set(struct dapl_private_data *to, const void *data, size_t size);
DAT_EVENT dapl_connection_event(struct dapl_ep *ep, DAT_EVENT_NUMBER number,
				struct dapl_private_data *data);
void dapl_post_connection_event(struct dapl_ep *ep, DAT_EVENT_NUMBER number,
				struct dapl_private_data *data);

/* handshake.c: from a connect or an accept until the connection is established */

/* Checks that the endpoint can begin a handshake with this private data. */
DAT_RETURN dapl_handshake_check(const struct dapl_ep *ep, DAT_COUNT size, const void *data,
				DAT_RETURN bad_size);
/* On success the connection is the endpoint's, and may be gone already. */
dapl_handshake_fn dapl_handshake_connect, dapl_handshake_accept;
/* With nothing locked. Opens the send queue if a message has overtaken the handshake. */
void dapl_handshake_admit_reply(struct dapl_ep *ep);

/* disconnect.c: how a reliable endpoint's connection ends */

/* The one way into DAPL_EP_DISCONNECTED. `number` is the event that the consumer gets. */
void dapl_ep_end(struct dapl_ep *ep, DAT_EVENT_NUMBER number, bool by_peer);
/* Begins a graceful disconnect of an endpoint that is CONNECTED. It ends in a later turn. */
void dapl_ep_drain(struct dapl_ep *ep);
/* Ends whatever a dying endpoint is part of, with no event, and flushes its work. */
void dapl_ep_abandon(struct dapl_ep *ep);
/* For ep->on_fault. */
dapl_task_fn dapl_ep_on_fault;
/* An endpoint has left DAPL_EP_ACCEPTING. */
void dapl_accept_finished(struct dapl_ia *ia);
/* Posts the endpoint's disconnect event now, if it is being delayed. */
void dapl_post_delayed_disconnect(struct dapl_ep *ep);

/* ah.c: what a datagram handshake leaves with its endpoint */

/* The consumer knows it twice, as remote_ah.ah and as the event's context, and frees each apart. */
struct dapl_ah {
	struct dapl_object obj;
	struct dapl_ep *ep;
	struct dapl_list link;
	void *ah; /* the transport's, until freed */
	bool data_held;
	/* These five are as the handshake's dapl_conn had them. */
	union dapl_address remote;
	pid_t remote_pid;
	bool remote_is_local;
	char remote_host[sizeof(((struct dapl_conn *)NULL)->remote_host)];
	const char *path;
	struct dapl_private_data data;
};

/* Posts the outcome of a datagram handshake. `ah` is NULL unless it succeeded. */
void dapl_ah_report(struct dapl_conn *conn, DAT_IB_EVENT_NUMBER number, void *ah, uint32_t qpn,
		    const void *data, size_t size);
void dapl_ah_free_all(struct dapl_ep *ep);
/* These two lock the IA themselves. */
DAT_RETURN dapl_ah_free_data(DAT_EP_HANDLE handle, void *context);
DAT_RETURN dapl_ah_free_ah(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address);

/* sp.c, cr.c and listener.c: the passive side */

struct dapl_cr;

void dapl_sp_destroy(struct dapl_sp *sp);
void dapl_cr_destroy(struct dapl_cr *cr);
void dapl_pending_drop_all(struct dapl_sp *sp);

#endif
