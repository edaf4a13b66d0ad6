/* SPDX-License-Identifier: BSD-2-Clause */
/* What the two ways to ask have in common: sharing, caching and repeating lookups. */
#include "openib_ucm/resolver.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
	/* Keeps a qualifier apart from the same one on cma, which uses librdmacm's ports too. */
	PORT_SHIFT = 20011,
	/* Ports below IPPORT_RESERVED need privileges, in librdmacm as in UDP. */
	PORT_COUNT = VERBS_SHARED_PORT - IPPORT_RESERVED,
};

/* An answer is kept long enough to serve a burst of connects, and no longer. */
#define ANSWER_LIFETIME DAPL_SECOND

#define FIRST_BIND_DELAY (50 * DAPL_MS)
#define MAX_BIND_DELAY (4 * DAPL_SECOND)

uint16_t ucm_lookup_port(uint16_t listener_port)
{
	return (uint16_t)(IPPORT_RESERVED + (listener_port + PORT_SHIFT) % PORT_COUNT);
}

/* Never 0, which programs take for "no qualifier". */
uint16_t ucm_listener_port(uint16_t lookup_port)
{
	int offset = lookup_port - IPPORT_RESERVED;

	return (uint16_t)((offset + PORT_COUNT - PORT_SHIFT - 1) % PORT_COUNT + 1);
}

/* Responders. */

static void on_bind_timer(struct dapl_timer *timer);

static void bind_later(struct ucm_responder *responder, int64_t delay)
{
	responder->delay = DAPL_MIN(delay, MAX_BIND_DELAY);
	dapl_timer_set(responder->resolver->ia, &responder->timer, dapl_now() + responder->delay,
		       on_bind_timer);
}

static void on_bind_timer(struct dapl_timer *timer)
{
	struct ucm_responder *responder = container_of(timer, struct ucm_responder, timer);

	if (responder->resolver->ops->listen(responder))
		bind_later(responder, 2 * responder->delay);
}

DAT_RETURN ucm_responder_open(struct ucm_responder *responder, struct ucm_resolver *resolver,
			      uint16_t listener_port, bool exclusive)
{
	dapl_ia_assert_locked(resolver->ia);
	*responder = (struct ucm_responder){ .resolver = resolver,
					     .port = ucm_lookup_port(listener_port) };

	int error = resolver->ops->listen(responder);

	if (error != EADDRINUSE && error != EADDRNOTAVAIL && error != EBUSY)
		return error ? verbs_failure(error, "listening for lookups", DAT_RESOURCE_MEMORY)
			     : DAT_SUCCESS;
	if (exclusive)
		return DAT_CONN_QUAL_IN_USE;
	dapl_log(DAPL_LOG_CM, "lookup port %u is taken, so port %u is not yet found by host name",
		 responder->port, listener_port);
	bind_later(responder, FIRST_BIND_DELAY);
	return DAT_SUCCESS;
}

void ucm_responder_rebind(struct ucm_responder *responder)
{
	ucm_responder_close(responder);
	if (responder->resolver->ops->listen(responder))
		bind_later(responder, FIRST_BIND_DELAY);
}

void ucm_responder_close(struct ucm_responder *responder)
{
	if (!responder->resolver)
		return;
	dapl_timer_cancel(responder->resolver->ia, &responder->timer);
	responder->resolver->ops->unlisten(responder);
}

/* Lookups. */

static int compare(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct sockaddr_in, sin_zero));
}

_Static_assert(offsetof(struct ucm_lookup, target) == 0, "the tree's keys are the lookups");

static void stop_asking(struct ucm_lookup *lookup)
{
	dapl_timer_cancel(lookup->resolver->ia, &lookup->timer);
	lookup->resolver->ops->stop(lookup);
	lookup->asking = false;
}

static void free_lookup(void *key)
{
	stop_asking(key);
	free(key);
}

static void destroy(struct ucm_lookup *lookup)
{
	tdelete(lookup, &lookup->resolver->lookups, compare);
	free_lookup(lookup);
}

static void on_answer_expired(struct dapl_timer *timer)
{
	destroy(container_of(timer, struct ucm_lookup, timer));
}

/* The callbacks come last, because they may start a new lookup for the same target. */
static void finish(struct ucm_lookup *lookup, const struct ucm_lookup_result *result)
{
	struct dapl_list queries;
	struct dapl_list *link;

	dapl_list_init(&queries);
	while ((link = dapl_list_pop(&lookup->queries))) {
		container_of(link, struct ucm_query, link)->lookup = NULL;
		dapl_list_append(&queries, link);
	}
	if (result->status == UCM_FOUND) {
		stop_asking(lookup);
		lookup->answer = result->peer;
		dapl_timer_set(lookup->resolver->ia, &lookup->timer, dapl_now() + ANSWER_LIFETIME,
			       on_answer_expired);
	} else {
		destroy(lookup);
	}
	while ((link = dapl_list_pop(&queries))) {
		struct ucm_query *query = container_of(link, struct ucm_query, link);

		query->answered(query, result);
	}
}

void ucm_lookup_found(struct ucm_lookup *lookup, const struct route_peer *peer)
{
	finish(lookup, &(struct ucm_lookup_result){ UCM_FOUND, .peer = *peer });
}

void ucm_lookup_failed(struct ucm_lookup *lookup, enum ucm_lookup_status status, const char *cause)
{
	finish(lookup, &(struct ucm_lookup_result){ status, .cause = cause });
}

static void on_no_answer(struct dapl_timer *timer)
{
	struct ucm_lookup *lookup = container_of(timer, struct ucm_lookup, timer);
	struct ucm_resolver *resolver = lookup->resolver;

	if (ucm_out_of_retries(resolver->settings, ++lookup->retries)) {
		ucm_lookup_failed(lookup, UCM_NO_PATH,
				  "it never answered, so it is stopped or behind a firewall");
		return;
	}
	dapl_count(resolver->ia, DCNT_IA_CM_ERR_REQ_RETRY);
	lookup->delay = ucm_back_off(resolver->settings, lookup->delay);
	resolver->ops->ask(lookup);
}

void ucm_lookup_sent(struct ucm_lookup *lookup)
{
	dapl_timer_set(lookup->resolver->ia, &lookup->timer,
		       dapl_now() + ucm_with_jitter(lookup->delay, dapl_random()), on_no_answer);
}

static struct ucm_lookup *lookup_new(struct ucm_resolver *resolver,
				     const union dapl_address *target)
{
	struct ucm_lookup *lookup = calloc(1, sizeof(*lookup));

	if (!lookup)
		return NULL;
	lookup->target.in = (struct sockaddr_in){ .sin_family = AF_INET,
						  .sin_port = target->in.sin_port,
						  .sin_addr = target->in.sin_addr };
	lookup->resolver = resolver;
	dapl_list_init(&lookup->queries);
	if (tsearch(lookup, &resolver->lookups, compare))
		return lookup;
	free(lookup);
	return NULL;
}

void ucm_resolve(struct ucm_resolver *resolver, struct ucm_query *query, union dapl_address host,
		 uint16_t listener_port, const struct route_peer *suspect, int64_t delay,
		 ucm_query_fn *answered)
{
	dapl_ia_assert_locked(resolver->ia);
	dapl_address_set_port(&host, ucm_lookup_port(listener_port));

	struct ucm_lookup **found = tfind(&host, &resolver->lookups, compare);
	struct ucm_lookup *lookup = found ? *found : lookup_new(resolver, &host);

	if (!lookup) {
		answered(query, &(struct ucm_lookup_result){ UCM_NO_RESOURCES,
							     .cause = "memory has run out" });
		return;
	}
	if (found && !lookup->asking && !route_same_peer(&lookup->answer, suspect)) {
		answered(query, &(struct ucm_lookup_result){ UCM_FOUND, .peer = lookup->answer });
		return;
	}
	*query = (struct ucm_query){ .lookup = lookup, .answered = answered };
	dapl_list_append(&lookup->queries, &query->link);
	if (!lookup->asking) {
		dapl_timer_cancel(resolver->ia, &lookup->timer);
		lookup->asking = true;
		lookup->delay = delay;
		lookup->retries = 0;
		resolver->ops->ask(lookup);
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

DAT_RETURN ucm_resolver_open(struct ucm_resolver *resolver, struct dapl_ia *ia,
			     const struct route_port *port, const struct verbs_settings *settings,
			     uint32_t qpn)
{
	union dapl_address address;
	bool sidr = route_own_ipv4(port, &address);

	*resolver = (struct ucm_resolver){ .ia = ia,
					   .port = port,
					   .settings = settings,
					   .ops = sidr ? &ucm_sidr_ops : &ucm_udp_ops,
					   .qpn = qpn };
	if (!sidr)
		return DAT_SUCCESS;

	DAT_RETURN ret = verbs_channel_open(&resolver->channel, ia);

	return ret == DAT_SUCCESS ? verbs_channel_anchor(&resolver->channel, &address) : ret;
}

void ucm_resolver_close(struct ucm_resolver *resolver)
{
	tdestroy(resolver->lookups, free_lookup);
	verbs_channel_close(&resolver->channel);
}
