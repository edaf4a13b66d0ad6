/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ucm's handshake: a reliable protocol over unreliable datagrams. It does no I/O and reads no
 * clock but through its host, so that whole jobs can be simulated.
 *
 *   active                     passive
 *   REQUESTING  -- REQ -->     DECIDING    a repeated REQ gets WAIT, unless from uDAPL 2.1
 *               <-- REP --     ACCEPTING   or REJ_USER, or REJ_CM
 *   CONNECTED   -- RTU -->     CONNECTED
 *   CLOSING     -- DREQ -->                from either side
 *   TIMEWAIT    <-- DREP --    TIMEWAIT
 *
 * REQ, REP and DREQ are repeated until they are answered; the others are sent again only when a
 * repeat asks for them. The host's own timeout ends a handshake that gets nowhere.
 */
#ifndef OPENIB_UCM_MACHINE_H
#define OPENIB_UCM_MACHINE_H

#include "base/heap.h"
#include "base/list.h"
#include "openib_common/route.h"

struct ucm_machine;

enum ucm_state {
	UCM_REQUESTING,
	UCM_DECIDING,
	UCM_ACCEPTING,
	UCM_CONNECTED,
	UCM_CLOSING,
	UCM_TIMEWAIT,
};

struct ucm_key {
	struct route_peer peer;
	uint16_t local_port, remote_port;
	bool active;
	uint32_t request_id; /* on the passive side, the peer's id */
};

struct ucm_conn {
	struct ucm_key key;
	void *owner; /* the host's object; NULL once the host has released it */
	enum ucm_state state;
	unsigned tries; /* of the message that is being repeated */

	/* The rest is private to the machine. */
	struct wire_message out;
	unsigned queued_ops;    /* a bit for each op that waits for room in the send queue */
	unsigned repeat_answer; /* the ops that answer a repeated REQ or REP */
	bool peer_knows_wait;
	int64_t delay;
	struct dapl_heap_node timer;
	struct dapl_list backlog_link, timewait_link;
	int64_t expires_at;
};

enum ucm_event {
	UCM_ESTABLISHED,
	UCM_REJECTED,
	UCM_REFUSED,
	UCM_DISCONNECTED,
	UCM_FAILED,     /* connect_qp() failed */
	UCM_WAITING,    /* the peer has the request, and is deciding */
	UCM_UNANSWERED, /* the request is being sent again */
};

/* request() and event() may call the machine; the others may not. */
struct ucm_host {
	int64_t (*now)(struct ucm_machine *machine);
	/* False if the send queue is full. Call ucm_machine_flush() when it has room. */
	bool (*send)(struct ucm_machine *machine, const struct route_peer *to,
		     const struct wire_message *message);
	/* Returns the new connection's owner, or NULL to refuse it. */
	void *(*request)(struct ucm_machine *machine, struct ucm_conn *conn,
			 const struct wire_message *request);
	/* Readies the active endpoint, before the peer is told that it may send. */
	bool (*connect_qp)(struct ucm_machine *machine, void *owner,
			   const struct wire_message *reply);
	/* `cause` is NULL for UCM_UNANSWERED. */
	void (*event)(struct ucm_machine *machine, void *owner, enum ucm_event event,
		      const struct wire_message *cause);
	void (*count)(struct ucm_machine *machine, DAT_IA_COUNTERS counter);
};

/* Whether to give up on a request or a lookup that has gone unanswered this many times. */
bool ucm_out_of_retries(const struct verbs_settings *settings, unsigned unanswered);
/* The delay that follows `delay`. */
int64_t ucm_back_off(const struct verbs_settings *settings, int64_t delay);
int64_t ucm_with_jitter(int64_t delay, uint32_t random);

/* With more than this many connections in TIMEWAIT, the oldest is freed early. */
#define UCM_MAX_TIMEWAIT 65536

struct ucm_machine {
	const struct ucm_host *host;
	const struct verbs_settings *settings;
	struct route_peer self;
	void *conns; /* a tsearch() tree */
	size_t conn_count, closing_count, timewait_count;
	struct dapl_heap timers;
	struct dapl_list backlog;
	struct dapl_list timewait; /* oldest first */
	unsigned seed;
	uint32_t last_id;
	uint16_t last_port;
};

void ucm_machine_init(struct ucm_machine *machine, const struct ucm_host *host,
		      const struct verbs_settings *settings, const struct route_peer *self,
		      unsigned seed);
/* Frees every connection, and sends nothing. */
void ucm_machine_fini(struct ucm_machine *machine);

void ucm_machine_receive(struct ucm_machine *machine, const struct route_peer *from,
			 const struct wire_message *message);
/* Sends what has been waiting for room. True if nothing is left. */
bool ucm_machine_flush(struct ucm_machine *machine);

/* When ucm_machine_expire() is next due, which any call may change. DAPL_NEVER if it is idle. */
int64_t ucm_machine_deadline(const struct ucm_machine *machine);
void ucm_machine_expire(struct ucm_machine *machine);

/* True if no message is waiting to be sent and no disconnect is waiting for its reply. */
bool ucm_machine_settled(const struct ucm_machine *machine);

/*
 * The machine fills in the op, the ids, the source port and the QPNs of `request`. NULL if memory
 * or ports have run out. No event comes before this returns.
 */
struct ucm_conn *ucm_connect(struct ucm_machine *machine, void *owner, const struct route_peer *to,
			     const struct wire_message *request);

/* `reply` gives the source block, the read depth, the MTU and the data. */
void ucm_accept(struct ucm_machine *machine, struct ucm_conn *conn,
		const struct wire_message *reply);
void ucm_reject(struct ucm_machine *machine, struct ucm_conn *conn, const void *data, size_t size);

/*
 * The host calls this once for each connection that it owns. Depending on the state, it cancels the
 * request, refuses it or disconnects.
 */
void ucm_release(struct ucm_machine *machine, struct ucm_conn *conn);

#endif
