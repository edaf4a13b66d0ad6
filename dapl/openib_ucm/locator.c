/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_ucm/locator.h"

#include "openib_ucm/machine.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
	/* Keeps a qualifier apart from the same one on cma, which uses this space too. */
	PORT_SHIFT = 20011,

	RESOLVE_MS = 2000,
	MAX_RESOLVE_FAILURES = 3,
	MAX_REJECTIONS = 16,
};

/* Long enough to serve a burst of connects, and short enough to be seldom wrong. */
#define ANSWER_LIFE DAPL_SECOND

/* The private data of both the question and the answer. The last byte is a version. */
static const uint8_t marker[4] = { 'u', 'c', 'm', 1 };

struct ucm_lookup {
	union dapl_address target;
	struct ucm_locator *locator;
	struct verbs_id id;
	struct dapl_timer timer;
	struct dapl_list queries;
	int64_t delay;
	unsigned resolve_failures, rejections;
	uint32_t qpn; /* 0 while it is being asked for */
};

/* Ports below IPPORT_RESERVED need privileges here as well. */
static uint16_t beacon_port(uint16_t port)
{
	return (uint16_t)(IPPORT_RESERVED +
			  (port + PORT_SHIFT) % (VERBS_SHARED_PORT - IPPORT_RESERVED));
}

static bool is_marked(const struct rdma_cm_event *event)
{
	return memcmp(event->param.ud.private_data, marker, sizeof(marker)) == 0;
}

static void on_question(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct rdma_conn_param answer = {
		.private_data = marker,
		.private_data_len = sizeof(marker),
		.qp_num = container_of(id, struct ucm_beacon, id)->qpn,
	};

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return;
	if (is_marked(event))
		rdma_accept(event->id, &answer);
	rdma_destroy_id(event->id);
}

DAT_RETURN ucm_beacon_open(struct ucm_beacon *beacon, struct ucm_locator *locator, uint16_t port)
{
	beacon->qpn = locator->qpn;

	int error = verbs_id_listen(&beacon->id, &locator->channel, RDMA_PS_UDP, &locator->address,
				    beacon_port(port), on_question);

	if (error == EADDRINUSE || error == EADDRNOTAVAIL || error == EBUSY)
		return DAT_CONN_QUAL_IN_USE;
	return error ? verbs_failure(error, "rdma_listen", DAT_RESOURCE_MEMORY) : DAT_SUCCESS;
}

void ucm_beacon_close(struct ucm_beacon *beacon)
{
	verbs_id_close(&beacon->id);
}

static int compare(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct sockaddr_in));
}

_Static_assert(offsetof(struct ucm_lookup, target) == 0, "the tree's keys are the lookups");

static void dispose(void *key)
{
	struct ucm_lookup *lookup = key;

	dapl_timer_cancel(lookup->locator->channel.ia, &lookup->timer);
	verbs_id_close(&lookup->id);
	free(lookup);
}

static void destroy(struct ucm_lookup *lookup)
{
	tdelete(lookup, &lookup->locator->lookups, compare);
	dispose(lookup);
}

static void on_answer_old(struct dapl_timer *timer)
{
	destroy(container_of(timer, struct ucm_lookup, timer));
}

/* The lookup is done with first, since the callbacks may ask again. */
static void conclude(struct ucm_lookup *lookup, enum ucm_location location, uint32_t qpn)
{
	struct dapl_list queries;
	struct dapl_list *link;

	dapl_list_init(&queries);
	while ((link = dapl_list_pop(&lookup->queries))) {
		container_of(link, struct ucm_query, link)->lookup = NULL;
		dapl_list_append(&queries, link);
	}
	if (location == UCM_FOUND) {
		lookup->qpn = qpn;
		verbs_id_close(&lookup->id);
		dapl_timer_set(lookup->locator->channel.ia, &lookup->timer,
			       dapl_now() + ANSWER_LIFE, on_answer_old);
	} else {
		destroy(lookup);
	}
	while ((link = dapl_list_pop(&queries))) {
		struct ucm_query *query = container_of(link, struct ucm_query, link);

		query->answered(query, location, qpn);
	}
}

static void ask(struct ucm_lookup *lookup);

/* The kernel would repeat the question only every few seconds. */
static void on_silence(struct dapl_timer *timer)
{
	struct ucm_lookup *lookup = container_of(timer, struct ucm_lookup, timer);
	struct dapl_ia *ia = lookup->locator->channel.ia;

	dapl_count(ia, DCNT_IA_CM_ERR_REQ_RETRY);
	lookup->delay = ucm_back_off(&verbs_ia(ia)->settings, lookup->delay);
	ask(lookup);
}

static void send_question(struct ucm_lookup *lookup)
{
	struct rdma_conn_param question = { .private_data = marker,
					    .private_data_len = sizeof(marker) };

	if (rdma_connect(lookup->id.id, &question))
		conclude(lookup, UCM_NO_HOST, 0);
	else
		dapl_timer_set(lookup->locator->channel.ia, &lookup->timer,
			       dapl_now() + ucm_with_jitter(lookup->delay, dapl_random()),
			       on_silence);
}

static void on_answer(struct ucm_lookup *lookup, const struct rdma_cm_event *event)
{
	uint32_t qpn = event->param.ud.qp_num;

	if (is_marked(event) && wire_is_qpn(qpn))
		conclude(lookup, UCM_FOUND, qpn);
	else
		conclude(lookup, UCM_NO_LISTENER, 0);
}

static void on_progress(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct ucm_lookup *lookup = container_of(id, struct ucm_lookup, id);

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(id->id, RESOLVE_MS))
			conclude(lookup, UCM_NO_HOST, 0);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		send_question(lookup);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		on_answer(lookup, event);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		/* Otherwise the timer asks again. */
		if (event->status == VERBS_SIDR_NO_LISTENER ||
		    (event->status == VERBS_SIDR_REJECTED &&
		     ++lookup->rejections == MAX_REJECTIONS))
			conclude(lookup, UCM_NO_LISTENER, 0);
		break;
	default:
		if (event->status == -ETIMEDOUT &&
		    ++lookup->resolve_failures < MAX_RESOLVE_FAILURES)
			ask(lookup);
		else
			conclude(lookup, UCM_NO_HOST, 0);
	}
}

static void ask(struct ucm_lookup *lookup)
{
	struct verbs_channel *channel = &lookup->locator->channel;

	dapl_timer_cancel(channel->ia, &lookup->timer);
	verbs_id_close(&lookup->id);
	if (verbs_id_open(&lookup->id, channel, RDMA_PS_UDP, on_progress)) {
		conclude(lookup, UCM_NO_RESOURCES, 0);
		return;
	}
	if (verbs_id_resolve(&lookup->id, channel, lookup->locator->address, lookup->target,
			     RESOLVE_MS))
		conclude(lookup, UCM_NO_HOST, 0);
}

static struct ucm_lookup *lookup_new(struct ucm_locator *locator, const union dapl_address *target)
{
	struct ucm_lookup *lookup = calloc(1, sizeof(*lookup));

	if (!lookup)
		return NULL;
	lookup->target = *target;
	lookup->locator = locator;
	dapl_list_init(&lookup->queries);
	if (tsearch(lookup, &locator->lookups, compare))
		return lookup;
	free(lookup);
	return NULL;
}

void ucm_locate(struct ucm_locator *locator, struct ucm_query *query, const uint8_t gid[16],
		uint16_t port, uint32_t doubted, int64_t delay, ucm_query_fn *answered)
{
	union dapl_address target;

	route_gid_ipv4(gid, &target);
	dapl_address_set_port(&target, beacon_port(port));

	struct ucm_lookup **found = tfind(&target, &locator->lookups, compare);
	struct ucm_lookup *lookup = found ? *found : lookup_new(locator, &target);

	if (!lookup) {
		answered(query, UCM_NO_RESOURCES, 0);
	} else if (lookup->qpn && lookup->qpn != doubted) {
		answered(query, UCM_FOUND, lookup->qpn);
	} else {
		*query = (struct ucm_query){ .lookup = lookup, .answered = answered };
		dapl_list_append(&lookup->queries, &query->link);
		lookup->qpn = 0;
		if (!lookup->id.id) {
			lookup->delay = delay;
			ask(lookup);
		}
	}
}

void ucm_query_cancel(struct ucm_query *query)
{
	struct ucm_lookup *lookup = query->lookup;

	dapl_list_remove(&query->link);
	query->lookup = NULL;
	if (lookup && dapl_list_empty(&lookup->queries))
		destroy(lookup);
}

DAT_RETURN ucm_locator_open(struct ucm_locator *locator, struct dapl_ia *ia,
			    const union dapl_address *address, uint32_t qpn)
{
	*locator = (struct ucm_locator){ .address = *address, .qpn = qpn };

	DAT_RETURN ret = verbs_channel_open(&locator->channel, ia);

	return ret == DAT_SUCCESS ? verbs_channel_anchor(&locator->channel, address) : ret;
}

void ucm_locator_close(struct ucm_locator *locator)
{
	tdestroy(locator->lookups, dispose);
	verbs_channel_close(&locator->channel);
}
