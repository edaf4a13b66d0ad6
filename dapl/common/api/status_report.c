/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an adapter says of itself to `datinfo --pid`; base/status.h lists the records.
 *
 * The process may be hung with a spin lock held, so this never waits long for one. It polls nothing
 * and changes nothing, so looking does not disturb what the user wants to see.
 */
#include "common/api/api.h"
#include "common/queue/cno.h"

#include <inttypes.h>
#include <sched.h>

enum {
	LOCK_TRIES = 64
};

/* Dequeues that found nothing this recently mean that a thread is polling. */
#define RECENTLY (250 * DAPL_MS)

static bool try_hard(struct dapl_lock *lock)
{
	for (int i = 0; i < LOCK_TRIES; i++) {
		if (dapl_trylock(lock))
			return true;
		sched_yield();
	}
	return false;
}

static void put_text(FILE *out, const char *key, const char *text)
{
	if (!text)
		return;
	fprintf(out, " %s=", key);
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c <= ' ' || *c > '~' || *c == '%')
			fprintf(out, "%%%02X", *c);
		else
			putc_unlocked(*c, out);
	}
}

static void put_number(FILE *out, const char *key, uint64_t number)
{
	fprintf(out, " %s=%" PRIu64, key, number);
}

static uint64_t age_ms(int64_t since)
{
	int64_t age = dapl_now() - since;

	return DAPL_MAX(age, 0) / DAPL_MS;
}

static void put_age(FILE *out, const char *key, int64_t since)
{
	if (since)
		put_number(out, key, age_ms(since));
}

/* `object` is any of the core's objects, or NULL. */
static void put_id(FILE *out, const char *key, const void *object)
{
	if (object)
		put_number(out, key, ((const struct dapl_object *)object)->id);
}

static size_t length_of(struct dapl_list *list)
{
	size_t length = 0;

	dapl_list_for_each(link, list)
		length++;
	return length;
}

static void report_adapter(struct dapl_ia *ia, FILE *out)
{
	char address[INET6_ADDRSTRLEN];
	uint64_t value;

	fputs("adapter", out);
	put_text(out, "name", dapl_ia_name(ia));
	put_text(out, "provider", dapl_cm.name);
	put_text(out, "device", ia->attr.adapter_name);
	put_text(out, "address", dapl_address_text(&ia->address, address));
	put_text(out, "version", PACKAGE_VERSION);
	put_number(out, "pending_requests", length_of(&ia->pending));
	put_number(out, "unanswered_requests", length_of(&ia->objects[DAT_HANDLE_TYPE_CR]));
	put_number(out, "regions",
		   ia->counters[DCNT_IA_LMR_CREATE] - ia->counters[DCNT_IA_LMR_FREE]);
	put_number(out, "windows", length_of(&ia->objects[DAT_HANDLE_TYPE_RMR]));

	fputs("\ncounters", out);
	for (int i = 0; i < DCNT_IA_ALL_COUNTERS; i++) {
		const char *name = dapl_ia_counter(ia, i, &value);

		if (value)
			put_number(out, name, value);
	}
}

static void report_listener(struct dapl_object *object, FILE *out)
{
	const struct dapl_sp *sp = (struct dapl_sp *)object;

	put_number(out, "qualifier", sp->qualifier);
	put_id(out, "evd", sp->evd);
}

static const char *events_taken_by(const struct dapl_evd *evd)
{
	if (evd->channel)
		return "completions";
	if (evd->flags & DAT_EVD_CR_FLAG)
		return "connection requests";
	if (evd->flags & DAT_EVD_CONNECTION_FLAG)
		return "connection events";
	return evd->flags & DAT_EVD_ASYNC_FLAG ? "asynchronous events" : "software events";
}

static void report_evd(struct dapl_object *object, FILE *out)
{
	struct dapl_evd *evd = (struct dapl_evd *)object;

	put_id(out, "id", evd);
	put_text(out, "takes", events_taken_by(evd));
	put_id(out, "cno", evd->cno);
	if (!try_hard(&evd->lock)) {
		put_number(out, "locked", 1);
		return;
	}

	/* Writing may allocate, so it waits until the lock is dropped. */
	DAT_COUNT length = evd->length;
	DAT_COUNT depth = evd->count;
	DAT_COUNT threshold = evd->has_waiter ? evd->threshold : 0;
	uint64_t taken = evd->stats.taken;
	uint64_t polls = evd->stats.missed + evd->stats.waits;
	int64_t since = evd->waiting_since;

	dapl_unlock(&evd->lock);
	put_number(out, "length", length);
	put_number(out, "depth", depth);
	put_number(out, "taken", taken);
	put_number(out, "polls", polls);
	if (threshold) {
		put_text(out, "waiter", since ? "asleep" : "spinning");
		put_age(out, "waiting_ms", since);
		put_number(out, "threshold", threshold);
	} else if (!depth && dapl_now() - evd->yield.last_look < RECENTLY) {
		put_text(out, "waiter", "polling");
		put_age(out, "waiting_ms", evd->yield.empty_since);
	}
}

static void report_cno(struct dapl_object *object, FILE *out)
{
	put_id(out, "id", object);
	put_number(out, "waiters", ((struct dapl_cno *)object)->waiters);
}

static void report_srq(struct dapl_object *object, FILE *out)
{
	struct dapl_srq *srq = (struct dapl_srq *)object;

	put_id(out, "id", srq);
	put_number(out, "size", srq->size);
	if (!try_hard(&srq->lock)) {
		put_number(out, "locked", 1);
		return;
	}

	DAT_COUNT available = srq->available;
	DAT_COUNT outstanding = srq->outstanding;

	dapl_unlock(&srq->lock);
	put_number(out, "available", available);
	put_number(out, "outstanding", outstanding);
}

struct queue_view {
	uint64_t posted;
	uint64_t outstanding;
	unsigned oldest_operation;
	bool oldest_suppressed;
};

static uint64_t count_posted(const struct dapl_ep *ep, const struct dapl_wq *queue)
{
	uint64_t posted = 0;

	if (queue == &ep->rq)
		return ep->receives_posted.count;
	for (unsigned operation = 0; operation < ARRAY_SIZE(ep->traffic); operation++)
		if (!dapl_operation_is_receive(operation))
			posted += ep->traffic[operation].count;
	return posted;
}

static bool view_queue(struct dapl_ep *ep, struct dapl_wq *queue, struct queue_view *view)
{
	if (!try_hard(&queue->lock))
		return false;

	bool locked = try_hard(&queue->evd->lock);

	if (locked) {
		ptrdiff_t count =
			((char *)queue->head - (char *)queue->oldest) / (ptrdiff_t)queue->stride;

		view->posted = count_posted(ep, queue);
		if (dapl_wqe_is_unfinished(queue->oldest)) {
			view->outstanding = count > 0 ? count : count + queue->depth;
			view->oldest_operation = queue->oldest->dto.operation;
			view->oldest_suppressed = queue->oldest->node.flags & DAPL_WQE_SUPPRESS;
		}
		dapl_unlock(&queue->evd->lock);
	}
	dapl_unlock(&queue->lock);
	return locked;
}

static void report_queue(struct dapl_ep *ep, struct dapl_wq *queue, FILE *out)
{
	const char *name = queue == &ep->rq ? "receives" : "requests";
	struct dapl_wq_sample *sample = &ep->samples[queue == &ep->rq];
	struct queue_view view = { 0 };
	char key[32];

	if (!queue->depth)
		return;
	if (!view_queue(ep, queue, &view)) {
		put_number(out, "locked", 1);
		return;
	}
	fprintf(out, " %s_posted=%" PRIu64 " %s_outstanding=%" PRIu64, name, view.posted, name,
		view.outstanding);
	if (!view.outstanding)
		return;

	/* All that had been posted at the sample is at least as old as the sample. */
	if (view.posted - view.outstanding >= sample->posted)
		*sample = (struct dapl_wq_sample){ view.posted, dapl_now() };
	snprintf(key, sizeof(key), "%s_oldest", name);
	put_text(out, key, dapl_operation_name(view.oldest_operation));
	fprintf(out, " %s_ms=%" PRIu64, key, age_ms(sample->time));
	if (view.oldest_suppressed)
		put_number(out, "oldest_is_suppressed", 1);
}

/* What the endpoint waits for, where the transport has nothing to say. */
static const char *awaited_in_state(const struct dapl_ep *ep)
{
	enum dapl_ep_state state = ep->state;

	switch (state) {
	case DAPL_EP_CONNECTING:
		return ep->conn && ep->conn->cause ? ep->conn->cause
						   : "the peer to accept the connection";
	case DAPL_EP_ACCEPTING:
		return "the peer to finish the handshake";
	case DAPL_EP_REQUESTED:
	case DAPL_EP_TENTATIVE:
		return "this program to accept or reject a request";
	case DAPL_EP_DRAINING:
		return "its requests to complete, before it disconnects";
	default:
		return NULL;
	}
}

static void put_peer(FILE *out, const union dapl_address *address, const char *host, pid_t pid,
		     bool local, const char *path)
{
	char text[INET6_ADDRSTRLEN];

	put_text(out, "peer_address", dapl_address_text(address, text));
	put_text(out, "peer_host", *host ? host : NULL);
	if (pid)
		put_number(out, "peer_pid", pid);
	if (local)
		put_number(out, "peer_local", 1);
	put_text(out, "path", path);
}

static void report_handle(struct dapl_object *object, FILE *out)
{
	const struct dapl_ah *ah = (struct dapl_ah *)object;

	put_id(out, "endpoint", ah->ep);
	put_peer(out, &ah->remote, ah->remote_host, ah->remote_pid, ah->remote_is_local, ah->path);
}

static void report_endpoint(struct dapl_object *object, FILE *out)
{
	struct dapl_ep *ep = (struct dapl_ep *)object;
	const struct dapl_conn *conn = ep->conn;
	struct dapl_ep_stall stall = { 0 };
	char peer[DAPL_PEER_NAME_SIZE];

	if (ep->attached && dapl_transport.ep_stall)
		stall = dapl_transport.ep_stall(ep);

	put_id(out, "id", ep);
	put_text(out, "type", ep->datagram ? "UD" : "RC");
	put_text(out, "state", dapl_ep_state_name(ep));
	put_age(out, "state_ms", ep->state_since);
	if (ep->conn || ep->state == DAPL_EP_DISCONNECTED) {
		put_text(out, "peer", dapl_peer_name(ep, peer));
		put_number(out, "qualifier", ep->local_port ? ep->local_port : ep->remote_port);
	}
	if (conn)
		put_peer(out, &conn->remote, conn->remote_host, conn->remote_pid,
			 conn->remote_is_local, conn->path);
	put_id(out, "srq", ep->srq);
	put_id(out, "request_evd", ep->sq.evd);
	put_id(out, "recv_evd", ep->rq.evd);
	put_id(out, "connect_evd", ep->connect_evd);
	if (ep->datagram)
		put_number(out, "handshakes", length_of(&ep->handshakes));
	put_text(out, "waits_for", stall.reason ? stall.reason : awaited_in_state(ep));
	put_age(out, "waits_ms", stall.reason ? stall.since : 0);
	report_queue(ep, &ep->sq, out);
	report_queue(ep, &ep->rq, out);
	put_number(out, "failed", ep->failures);
	put_number(out, "flushed", ep->flushes);
}

void dapl_status_report(struct dapl_ia *ia, FILE *out)
{
	static const struct {
		DAT_HANDLE_TYPE kind;
		const char *type;
		void (*report)(struct dapl_object *object, FILE *out);
	} records[] = {
		{ DAT_HANDLE_TYPE_PSP, "listener", report_listener },
		{ DAT_HANDLE_TYPE_RSP, "listener", report_listener },
		{ DAT_HANDLE_TYPE_CSP, "listener", report_listener },
		{ DAT_HANDLE_TYPE_EVD, "evd", report_evd },
		{ DAT_HANDLE_TYPE_CNO, "cno", report_cno },
		{ DAT_HANDLE_TYPE_SRQ, "srq", report_srq },
		{ DAT_HANDLE_TYPE_EP, "endpoint", report_endpoint },
		{ DAPL_KIND_AH, "handle", report_handle },
	};

	dapl_ia_assert_locked(ia);
	report_adapter(ia, out);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
		dapl_list_for_each(link, &ia->objects[records[i].kind]) {
			struct dapl_object *object = container_of(link, struct dapl_object, link);

			/* One that has been freed may live on for its private data. */
			if (object->kind == DAPL_KIND_AH && !((struct dapl_ah *)object)->ah)
				continue;
			fprintf(out, "\n%s", records[i].type);
			records[i].report(object, out);
		}
	}
	fputs("\nend\n", out);
}
