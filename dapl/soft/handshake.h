/* SPDX-License-Identifier: BSD-2-Clause */
/* What a connection has until it is established. All of it needs the IA locked. */
#ifndef SOFT_HANDSHAKE_H
#define SOFT_HANDSHAKE_H

#include "soft/soft.h"

/* The pause after a full backlog, or after too many descriptors in flight. */
#define SOFT_RETRY_DELAY (5 * DAPL_MS)

/* What the handshake waits for. */
enum soft_step {
	SOFT_AWAITS_SOCKET, /* the caller's steps */
	SOFT_AWAITS_CHALLENGE,
	SOFT_AWAITS_ANSWER,
	SOFT_AWAITS_HELLO, /* the listener's */
	SOFT_AWAITS_REQUEST,
	SOFT_AWAITS_CONSUMER,
	SOFT_AWAITS_READY,
};

struct soft_handshake {
	struct soft_conn *conn;
	enum soft_step step;
	bool local;      /* the socket is a Unix one, */
	pid_t local_pid; /* and this is its peer, if that has an id in our namespace */
	bool nearby;     /* the address that is being called is this host's */
	union dapl_address peer;
	struct dapl_pending pending;
	int ring_file; /* until it has been sent */
	struct soft_transcript transcript;
	struct soft_hello ours, theirs, arriving;
	size_t received; /* bytes of `arriving` */
};

static inline void soft_handshake_free(struct soft_conn *conn)
{
	struct soft_handshake *handshake = conn->handshake;

	if (!handshake)
		return;
	dapl_pending_remove(&handshake->pending);
	dapl_timer_cancel(conn->ia->core, &conn->timer); /* which would send a message again */
	dapl_close(handshake->ring_file);
	free(handshake);
	conn->handshake = NULL;
}

/* Once our last message of the handshake has gone, the peer takes a bare hang-up for a death. */
static inline bool soft_peer_may_be_connected(const struct soft_conn *conn)
{
	const struct soft_handshake *handshake = conn->handshake;

	return conn->established ||
	       (handshake && handshake->ring_file < 0 &&
		(handshake->ours.type == SOFT_ACCEPT || handshake->ours.type == SOFT_READY));
}

/* handshake.c */

/* A connection with no socket yet, or NULL. */
struct soft_conn *soft_handshake_new(struct soft_ia *ia);
/* Ends the handshake, and frees the connection. */
void soft_handshake_fail(struct soft_conn *conn, enum dapl_cm_event event);
/* Sends a refusal first. */
void soft_handshake_refuse(struct soft_conn *conn, enum soft_reason reason);
/* Makes this end's part of the path, for the kind of socket that there is or will be. */
DAT_RETURN soft_handshake_open_path(struct soft_conn *conn);
/* Fills in the REQUEST or the ACCEPT. */
void soft_handshake_offer(struct soft_conn *conn, const void *data, size_t size);
/* The caller's socket has connected. */
void soft_handshake_open(struct soft_conn *conn);
/* The socket is readable. True asks the caller's end to start again, with a new socket. */
bool soft_handshake_receive(struct soft_conn *conn);
/* Gives the likely cause of a failed connect. `outcome` follows "TCP port N there". */
void soft_explain_port(struct dapl_conn *core, const char *outcome);

#endif
