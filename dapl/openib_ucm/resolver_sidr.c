/* SPDX-License-Identifier: BSD-2-Clause */
/* Lookups on RoCE over IPv4, by service ID resolution in librdmacm's datagram port space. */
#include "openib_ucm/resolver.h"

#include <errno.h>
#include <string.h>

enum {
	RESOLVE_MS = 2000,
	MAX_RESOLVE_FAILURES = 3,
	MAX_REJECTIONS = 16,
};

#define NO_ROUTE "the RoCE port has no route to it, or the host is down"

/* The private data of both the question and the answer. The last byte is a version. */
static const uint8_t marker[4] = { 'u', 'c', 'm', 1 };

static bool has_marker(const struct rdma_cm_event *event)
{
	return memcmp(event->param.ud.private_data, marker, sizeof(marker)) == 0;
}

static union dapl_address own_address(const struct ucm_resolver *resolver)
{
	union dapl_address address;

	route_own_ipv4(resolver->port, &address);
	return address;
}

static void on_question(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct rdma_conn_param answer = {
		.private_data = marker,
		.private_data_len = sizeof(marker),
		.qp_num = container_of(id, struct ucm_responder, id)->resolver->qpn,
	};

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return;
	if (has_marker(event))
		rdma_accept(event->id, &answer);
	rdma_destroy_id(event->id);
}

static int sidr_listen(struct ucm_responder *responder)
{
	union dapl_address address = own_address(responder->resolver);

	return verbs_id_listen(&responder->id, &responder->resolver->channel, RDMA_PS_UDP, &address,
			       responder->port, on_question);
}

static void sidr_unlisten(struct ucm_responder *responder)
{
	verbs_id_close(&responder->id);
}

static void sidr_ask(struct ucm_lookup *lookup);

/* We repeat the question ourselves, because the kernel would do so only every few seconds. */
static void send_question(struct ucm_lookup *lookup)
{
	struct rdma_conn_param question = { .private_data = marker,
					    .private_data_len = sizeof(marker) };

	if (rdma_connect(lookup->id.id, &question))
		ucm_lookup_failed(lookup, UCM_NO_PATH, NO_ROUTE);
	else
		ucm_lookup_sent(lookup);
}

static void on_answer(struct ucm_lookup *lookup, const struct rdma_cm_event *event)
{
	struct route_peer peer = { .qpn = event->param.ud.qp_num };

	dapl_address_gid(&lookup->target, peer.gid);
	if (has_marker(event) && wire_is_qpn(peer.qpn))
		ucm_lookup_found(lookup, &peer);
	else
		ucm_lookup_failed(lookup, UCM_NO_LISTENER, NULL);
}

static void on_event(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct ucm_lookup *lookup = container_of(id, struct ucm_lookup, id);

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(id->id, RESOLVE_MS))
			ucm_lookup_failed(lookup, UCM_NO_PATH, NO_ROUTE);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		send_question(lookup);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		on_answer(lookup, event);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		/* After a timeout, or a rejection by a full backlog, the timer asks again. */
		if (event->status == VERBS_SIDR_NO_LISTENER ||
		    (event->status == VERBS_SIDR_REJECTED &&
		     ++lookup->rejections >= MAX_REJECTIONS))
			ucm_lookup_failed(lookup, UCM_NO_LISTENER, NULL);
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		/* A bond has failed over. The question may be lost, and is then asked again. */
		break;
	default:
		if (event->status == -ETIMEDOUT &&
		    ++lookup->resolve_failures < MAX_RESOLVE_FAILURES)
			sidr_ask(lookup);
		else
			ucm_lookup_failed(lookup, UCM_NO_PATH, NO_ROUTE);
	}
}

static void sidr_stop(struct ucm_lookup *lookup)
{
	verbs_id_close(&lookup->id);
}

static void sidr_ask(struct ucm_lookup *lookup)
{
	struct ucm_resolver *resolver = lookup->resolver;

	sidr_stop(lookup);
	if (verbs_id_open(&lookup->id, &resolver->channel, RDMA_PS_UDP, on_event))
		ucm_lookup_failed(lookup, UCM_NO_RESOURCES, "rdma_create_id failed");
	else if (verbs_id_resolve(&lookup->id, &resolver->channel, own_address(resolver),
				  lookup->target, RESOLVE_MS))
		ucm_lookup_failed(lookup, UCM_NO_PATH, NO_ROUTE);
}

const struct ucm_resolver_ops ucm_sidr_ops = { sidr_listen, sidr_unlisten, sidr_ask, sidr_stop };
