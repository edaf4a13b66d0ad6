/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_ucm/machine.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define OP(name) (1U << WIRE_##name)

/* Backing off further would only make recovery slow. */
#define MAX_DELAY (4 * DAPL_SECOND)

static int compare(const void *left, const void *right)
{
	const struct ucm_key *a = left;
	const struct ucm_key *b = right;
	const uint32_t fields[][2] = {
		{ a->remote_port, b->remote_port }, { a->local_port, b->local_port },
		{ a->peer.qpn, b->peer.qpn },       { a->peer.lid, b->peer.lid },
		{ a->request_id, b->request_id },   { a->active, b->active },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i][0] != fields[i][1])
			return fields[i][0] < fields[i][1] ? -1 : 1;
	/* On InfiniBand the LID identifies the port, and its GID is not always known. */
	return a->peer.lid ? 0 : memcmp(a->peer.gid, b->peer.gid, sizeof(a->peer.gid));
}

static struct ucm_conn *find(struct ucm_machine *machine, const struct ucm_key *key)
{
	struct ucm_key **found = tfind(key, &machine->conns, compare);

	return found ? container_of(*found, struct ucm_conn, key) : NULL;
}

static struct ucm_conn *conn_new(struct ucm_machine *machine, const struct ucm_key *key,
				 const struct wire_message *out)
{
	struct ucm_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->key = *key;
	if (!tsearch(&conn->key, &machine->conns, compare)) {
		free(conn);
		return NULL;
	}
	machine->conn_count++;
	machine->last_id = machine->last_id % INT32_MAX + 1;
	conn->out = *out;
	conn->out.source_id = machine->last_id;
	return conn;
}

static void conn_free(struct ucm_machine *machine, struct ucm_conn *conn)
{
	tdelete(&conn->key, &machine->conns, compare);
	dapl_list_remove(&conn->backlog_link);
	dapl_list_remove(&conn->timewait_link);
	machine->conn_count--;
	machine->timewait_count--;
	free(conn);
}

static struct ucm_conn *oldest_in_timewait(const struct ucm_machine *machine)
{
	return dapl_list_empty(&machine->timewait)
		       ? NULL
		       : container_of(machine->timewait.next, struct ucm_conn, timewait_link);
}

/* The op that a state repeats until it is answered, or 0. */
static unsigned repeated_op(enum ucm_state state)
{
	static const unsigned ops[UCM_TIMEWAIT + 1] = {
		[UCM_REQUESTING] = WIRE_REQ,
		[UCM_ACCEPTING] = WIRE_REP,
		[UCM_CLOSING] = WIRE_DREQ,
	};

	return ops[state];
}

static int64_t first_delay(const struct verbs_settings *settings, enum ucm_state state)
{
	return DAPL_MS * (state == UCM_REQUESTING  ? settings->ucm_rep_ms
			  : state == UCM_ACCEPTING ? settings->ucm_rtu_ms
						   : settings->ucm_drep_ms);
}

/* Adds up to half, so that processes which lost packets together do not retry together. */
int64_t ucm_with_jitter(int64_t delay, uint32_t random)
{
	return delay + delay * (random % 1024) / 2048;
}

int64_t ucm_back_off(const struct verbs_settings *settings, int64_t delay)
{
	int64_t longest = DAPL_MAX(delay, MAX_DELAY);

	return DAPL_MIN(delay * settings->ucm_backoff_percent / 100, longest);
}

bool ucm_out_of_retries(const struct verbs_settings *settings, unsigned unanswered)
{
	return settings->ucm_req_retries && unanswered > settings->ucm_req_retries;
}

static void await_answer(struct ucm_machine *machine, struct ucm_conn *conn)
{
	int64_t delay = ucm_with_jitter(conn->delay, rand_r(&machine->seed));

	dapl_heap_put(&machine->timers, &conn->timer, machine->host->now(machine) + delay);
}

static bool transmit(struct ucm_machine *machine, struct ucm_conn *conn, unsigned op)
{
	struct wire_message message = conn->out;
	bool repeated = op == repeated_op(conn->state);

	message.op = (uint16_t)op;
	if (op > WIRE_REJ_USER)
		message.size = 0;
	/* uDAPL 2.1 takes a request with a count of 0 for a new one, so the count must not wrap. */
	message.retransmissions = repeated ? (uint8_t)DAPL_MIN(conn->tries, UINT8_MAX) : 0;
	if (!machine->host->send(machine, &conn->key.peer, &message))
		return false;

	/* The timer starts only now, so that time spent in the backlog does not count. */
	if (repeated) {
		conn->tries++;
		await_answer(machine, conn);
	}
	return true;
}

bool ucm_machine_flush(struct ucm_machine *machine)
{
	dapl_list_for_each(link, &machine->backlog) {
		struct ucm_conn *conn = container_of(link, struct ucm_conn, backlog_link);

		/* Lowest op first, which puts an RTU ahead of a DREQ. */
		for (; conn->queued_ops; conn->queued_ops &= conn->queued_ops - 1)
			if (!transmit(machine, conn, (unsigned)__builtin_ctz(conn->queued_ops)))
				return false;
		dapl_list_remove(link);
	}
	return true;
}

/* A connection is in the backlog at most once, so retries do not pile up behind a full queue. */
static void queue_ops(struct ucm_machine *machine, struct ucm_conn *conn, unsigned ops)
{
	conn->queued_ops |= ops;
	if (!dapl_list_linked(&conn->backlog_link))
		dapl_list_append(&machine->backlog, &conn->backlog_link);
	ucm_machine_flush(machine);
}

/* Starts the TIMEWAIT period, or restarts it if the connection is already in that state. */
static void start_timewait(struct ucm_machine *machine, struct ucm_conn *conn)
{
	int64_t time = machine->settings->ucm_timewait_ms * DAPL_MS;
	int64_t grain = time / 4 + 1;

	if (!dapl_list_linked(&conn->timewait_link) &&
	    machine->timewait_count++ == UCM_MAX_TIMEWAIT)
		conn_free(machine, oldest_in_timewait(machine));
	dapl_list_remove(&conn->timewait_link);
	dapl_list_append(&machine->timewait, &conn->timewait_link);
	/* Rounded up, so that a few wake-ups serve any number of connections. */
	conn->expires_at = ((machine->host->now(machine) + time) / grain + 1) * grain;
}

/* Enters a state, and sends `ops` and whatever the state repeats. */
static void enter(struct ucm_machine *machine, struct ucm_conn *conn, enum ucm_state state,
		  unsigned ops)
{
	machine->closing_count += (state == UCM_CLOSING) - (conn->state == UCM_CLOSING);
	dapl_heap_remove(&machine->timers, &conn->timer);
	conn->queued_ops &= ~(1U << repeated_op(conn->state));
	conn->state = state;
	conn->tries = 0;
	conn->delay = first_delay(machine->settings, state);
	if (state == UCM_TIMEWAIT)
		start_timewait(machine, conn);
	if (repeated_op(state))
		ops |= 1U << repeated_op(state);
	queue_ops(machine, conn, ops);
}

/* Ends the handshake with a REJ, which is also the answer to any repeat. */
static void send_reject(struct ucm_machine *machine, struct ucm_conn *conn, unsigned op)
{
	conn->repeat_answer = op;
	enter(machine, conn, UCM_TIMEWAIT, op);
}

/* The owner may release the connection, but it is not freed before the caller returns. */
static void notify(struct ucm_machine *machine, struct ucm_conn *conn, enum ucm_event event,
		   const struct wire_message *cause)
{
	if (conn->owner)
		machine->host->event(machine, conn->owner, event, cause);
}

static bool is_datagram(const struct ucm_conn *conn)
{
	return conn->out.source.qp_type == WIRE_QP_UD;
}

static struct wire_message answer_to(const struct ucm_machine *machine,
				     const struct route_peer *peer,
				     const struct wire_message *message)
{
	struct wire_message answer = {
		.source_port = message->dest_port,
		.dest_port = message->source_port,
		.source_port_high = message->dest_port_high,
		.dest_port_high = message->source_port_high,
		.source_qpn = machine->self.qpn,
		.dest_qpn = peer->qpn,
		.source_id = message->dest_id,
		.dest_id = message->source_id,
		/* uDAPL 2.1 chooses its event by this type, and finds its connection by the LID. */
		.source = { .lid = machine->self.lid, .qp_type = message->source.qp_type },
		.dest = message->source,
	};

	memcpy(answer.source.gid, machine->self.gid, sizeof(answer.source.gid));
	return answer;
}

static void on_new_request(struct ucm_machine *machine, const struct ucm_key *key,
			   const struct wire_message *request)
{
	struct wire_message out = answer_to(machine, &key->peer, request);
	struct ucm_conn *conn = conn_new(machine, key, &out);

	if (!conn) {
		machine->host->count(machine, DCNT_IA_CM_ERR);
		return;
	}
	conn->state = UCM_DECIDING;
	/* uDAPL 2.1 takes a WAIT for a rejection, but its ucm cannot run on Ethernet. */
	conn->peer_knows_wait = request->extension.present || !key->peer.lid;
	conn->owner = machine->host->request(machine, conn, request);
	/* A refusal is kept in TIMEWAIT too, so that a late copy does not reach a new listener. */
	if (!conn->owner)
		send_reject(machine, conn, OP(REJ_CM));
}

static void on_repeat(struct ucm_machine *machine, struct ucm_conn *conn, DAT_IA_COUNTERS counter)
{
	machine->host->count(machine, counter);
	if (conn->state == UCM_TIMEWAIT)
		start_timewait(machine, conn);
	if (conn->state == UCM_ACCEPTING)
		queue_ops(machine, conn, OP(REP));
	else if (conn->state == UCM_DECIDING)
		queue_ops(machine, conn, conn->peer_knows_wait ? OP(WAIT) : 0);
	else
		queue_ops(machine, conn, conn->repeat_answer);
}

static void on_reply(struct ucm_machine *machine, struct ucm_conn *conn,
		     const struct wire_message *reply)
{
	conn->out.dest_id = reply->source_id;
	conn->out.dest = reply->source;
	if (!machine->host->connect_qp(machine, conn->owner, reply)) {
		send_reject(machine, conn, OP(REJ_CM));
		notify(machine, conn, UCM_FAILED, reply);
		return;
	}
	/* The RTU goes first, since a program may exit as soon as it has its event. */
	conn->repeat_answer = OP(RTU);
	machine->host->count(machine, DCNT_IA_CM_RTU_TX);
	enter(machine, conn, UCM_CONNECTED, OP(RTU));
	notify(machine, conn, UCM_ESTABLISHED, reply);
}

static void on_ready(struct ucm_machine *machine, struct ucm_conn *conn,
		     const struct wire_message *cause)
{
	enter(machine, conn, UCM_CONNECTED, 0);
	notify(machine, conn, UCM_ESTABLISHED, cause);
}

/*
 * The peer will repeat its reply unasked, so the request is now repeated only rarely, in case a
 * rejection is lost.
 */
static void on_wait(struct ucm_machine *machine, struct ucm_conn *conn,
		    const struct wire_message *message)
{
	conn->delay = DAPL_MAX(conn->delay, MAX_DELAY);
	await_answer(machine, conn);
	notify(machine, conn, UCM_WAITING, message);
}

static void on_rejection(struct ucm_machine *machine, struct ucm_conn *conn,
			 const struct wire_message *message)
{
	bool by_consumer = conn->key.active && message->op == WIRE_REJ_USER;

	/* Once there is a connection, only a DREQ ends it. */
	if (conn->state >= UCM_CONNECTED) {
		machine->host->count(machine, DCNT_IA_CM_ERR_UNEXPECTED);
		return;
	}
	if (!by_consumer)
		machine->host->count(machine, DCNT_IA_CM_ERR_REJ_RX);
	conn->repeat_answer = OP(REJ_CM);
	enter(machine, conn, UCM_TIMEWAIT, 0);
	notify(machine, conn,
	       by_consumer        ? UCM_REJECTED
	       : conn->key.active ? UCM_REFUSED
				  : UCM_DISCONNECTED,
	       message);
}

static void on_disconnect(struct ucm_machine *machine, struct ucm_conn *conn,
			  const struct wire_message *message)
{
	/* This has overtaken the RTU, since the peer disconnects only after it has the reply. */
	if (conn->state == UCM_ACCEPTING)
		on_ready(machine, conn, message);
	if (conn->state == UCM_REQUESTING)
		conn->out.dest_id = message->source_id;

	bool repeat = conn->state == UCM_TIMEWAIT;

	machine->host->count(machine, repeat ? DCNT_IA_CM_ERR_DREQ_DUP : DCNT_IA_CM_DREP_TX);
	enter(machine, conn, UCM_TIMEWAIT, OP(DREP));
	if (!repeat)
		notify(machine, conn, UCM_DISCONNECTED, message);
}

static void dispatch(struct ucm_machine *machine, struct ucm_conn *conn,
		     const struct wire_message *message)
{
	const struct ucm_host *host = machine->host;

	switch (message->op) {
	case WIRE_REQ:
		on_repeat(machine, conn, DCNT_IA_CM_ERR_REQ_DUP);
		break;
	case WIRE_REP:
		if (conn->state == UCM_REQUESTING)
			on_reply(machine, conn, message);
		else
			on_repeat(machine, conn, DCNT_IA_CM_ERR_REP_DUP);
		break;
	case WIRE_RTU:
		if (conn->state == UCM_ACCEPTING)
			on_ready(machine, conn, message);
		else
			host->count(machine, DCNT_IA_CM_ERR_RTU_DUP);
		break;
	case WIRE_DREQ:
		on_disconnect(machine, conn, message);
		break;
	case WIRE_DREP:
		host->count(machine, conn->state == UCM_CLOSING ? DCNT_IA_CM_DREP_RX
								: DCNT_IA_CM_ERR_DREP_DUP);
		if (conn->state == UCM_CLOSING)
			enter(machine, conn, UCM_TIMEWAIT, 0);
		break;
	case WIRE_WAIT:
		host->count(machine, DCNT_IA_CM_MRA_RX);
		if (conn->state == UCM_REQUESTING)
			on_wait(machine, conn, message);
		break;
	default:
		on_rejection(machine, conn, message);
	}
}

/* uDAPL 2.1 leaves the ids out of some rejections, and a cancellation cannot know ours. */
static bool is_for(const struct ucm_conn *conn, const struct wire_message *message)
{
	return conn && (!message->dest_id || message->dest_id == conn->out.source_id);
}

/*
 * Answers a message for an unknown connection, so that the peer stops retrying. If the send queue
 * is full the answer is dropped, and the peer asks again.
 */
static void on_unmatched(struct ucm_machine *machine, const struct route_peer *from,
			 const struct wire_message *message)
{
	struct wire_message answer = answer_to(machine, from, message);

	machine->host->count(machine, DCNT_IA_CM_ERR_UNEXPECTED);
	answer.op = message->op == WIRE_DREQ ? WIRE_DREP : WIRE_REJ_CM;
	if (message->op == WIRE_DREQ || message->op == WIRE_REP)
		machine->host->send(machine, from, &answer);
}

void ucm_machine_receive(struct ucm_machine *machine, const struct route_peer *from,
			 const struct wire_message *message)
{
	const struct ucm_key active = { *from, message->dest_port, message->source_port, true, 0 };
	const struct ucm_key passive = { *from, message->dest_port, message->source_port, false,
					 message->source_id };
	unsigned op = 1U << message->op;
	struct ucm_conn *conn = NULL;

	if (!(op & (OP(REP) | OP(WAIT))))
		conn = find(machine, &passive);
	if (op == OP(REQ) && !conn) {
		on_new_request(machine, &passive, message);
		return;
	}
	if (!is_for(conn, message) && !(op & (OP(REQ) | OP(RTU))))
		conn = find(machine, &active);
	if (is_for(conn, message))
		dispatch(machine, conn, message);
	else
		on_unmatched(machine, from, message);
}

static void on_no_answer(struct ucm_machine *machine, struct ucm_conn *conn)
{
	const struct verbs_settings *settings = machine->settings;

	if (conn->state == UCM_CLOSING && conn->tries > settings->ucm_dreq_retries) {
		machine->host->count(machine, DCNT_IA_CM_ERR_TIMEOUT);
		enter(machine, conn, UCM_TIMEWAIT, 0);
		return;
	}
	machine->host->count(machine, conn->state == UCM_REQUESTING  ? DCNT_IA_CM_ERR_REQ_RETRY
				      : conn->state == UCM_ACCEPTING ? DCNT_IA_CM_ERR_REP_RETRY
								     : DCNT_IA_CM_ERR_DREQ_RETRY);
	conn->delay = ucm_back_off(settings, conn->delay);
	queue_ops(machine, conn, 1U << repeated_op(conn->state));
	if (conn->state == UCM_REQUESTING)
		notify(machine, conn, UCM_UNANSWERED, NULL);
}

void ucm_machine_expire(struct ucm_machine *machine)
{
	int64_t now = machine->host->now(machine);

	while (machine->timers.top && machine->timers.top->key <= now) {
		struct ucm_conn *conn = container_of(machine->timers.top, struct ucm_conn, timer);

		dapl_heap_remove(&machine->timers, &conn->timer);
		on_no_answer(machine, conn);
	}
	dapl_list_for_each(link, &machine->timewait) {
		struct ucm_conn *conn = container_of(link, struct ucm_conn, timewait_link);

		if (conn->expires_at > now)
			break;
		conn_free(machine, conn);
	}
}

int64_t ucm_machine_deadline(const struct ucm_machine *machine)
{
	const struct ucm_conn *oldest = oldest_in_timewait(machine);
	int64_t retry = machine->timers.top ? machine->timers.top->key : DAPL_NEVER;

	return oldest ? DAPL_MIN(oldest->expires_at, retry) : retry;
}

bool ucm_machine_settled(const struct ucm_machine *machine)
{
	return !machine->closing_count && dapl_list_empty(&machine->backlog);
}

/* Source ports are separate from listeners' ports. They are used in turn, to delay reuse. */
static bool choose_port(struct ucm_machine *machine, struct ucm_key *key)
{
	for (unsigned i = 0; i < UINT16_MAX; i++) {
		machine->last_port = (uint16_t)(machine->last_port % UINT16_MAX + 1);
		key->local_port = machine->last_port;

		struct ucm_conn *holder = find(machine, key);

		if (!holder)
			return true;
		if (holder->state == UCM_TIMEWAIT && !holder->owner) {
			conn_free(machine, holder);
			return true;
		}
	}
	return false;
}

struct ucm_conn *ucm_connect(struct ucm_machine *machine, void *owner, const struct route_peer *to,
			     const struct wire_message *request)
{
	struct ucm_key key = { .peer = *to, .remote_port = request->dest_port, .active = true };
	struct ucm_conn *conn =
		choose_port(machine, &key) ? conn_new(machine, &key, request) : NULL;

	if (!conn)
		return NULL;
	conn->owner = owner;
	conn->out.source_port = key.local_port;
	conn->out.source_qpn = machine->self.qpn;
	conn->out.dest_qpn = to->qpn;
	enter(machine, conn, UCM_REQUESTING, 0);
	return conn;
}

void ucm_accept(struct ucm_machine *machine, struct ucm_conn *conn,
		const struct wire_message *reply)
{
	conn->out.source = reply->source;
	conn->out.reads_in = reply->reads_in;
	conn->out.mtu = reply->mtu;
	conn->out.extension = reply->extension;
	wire_set_data(&conn->out, reply->data, reply->size);
	enter(machine, conn, UCM_ACCEPTING, 0);
}

void ucm_reject(struct ucm_machine *machine, struct ucm_conn *conn, const void *data, size_t size)
{
	wire_set_data(&conn->out, data, size);
	send_reject(machine, conn, OP(REJ_USER));
}

void ucm_release(struct ucm_machine *machine, struct ucm_conn *conn)
{
	conn->owner = NULL;
	if (conn->state == UCM_TIMEWAIT)
		return;

	/* Once the reply has been sent, a reliable peer may consider itself connected. */
	if (conn->state >= UCM_ACCEPTING && !is_datagram(conn)) {
		conn->repeat_answer |= OP(DREQ);
		enter(machine, conn, UCM_CLOSING, 0);
	} else if (conn->state == UCM_CONNECTED) {
		enter(machine, conn, UCM_TIMEWAIT, 0);
	} else {
		send_reject(machine, conn, OP(REJ_CM));
	}
}

void ucm_machine_init(struct ucm_machine *machine, const struct ucm_host *host,
		      const struct verbs_settings *settings, const struct route_peer *self,
		      unsigned seed)
{
	*machine = (struct ucm_machine){
		.host = host, .settings = settings, .self = *self, .seed = seed
	};
	/* A later process may get the same QPN, and its messages must not be taken for ours. */
	machine->last_id = (uint32_t)rand_r(&machine->seed);
	machine->last_port = (uint16_t)rand_r(&machine->seed);
	dapl_list_init(&machine->backlog);
	dapl_list_init(&machine->timewait);
}

_Static_assert(offsetof(struct ucm_conn, key) == 0, "freeing a key frees its connection");

void ucm_machine_fini(struct ucm_machine *machine)
{
	tdestroy(machine->conns, free);
	machine->conns = NULL;
}
