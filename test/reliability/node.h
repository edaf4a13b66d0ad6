/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A small event-driven DAT program that checks every event, whatever happens to its peers.
 *
 * A node listens, accepts every request, and echoes each message. An "end" is its side of one
 * connection. An end that the node connected itself runs rounds, each of which is an RDMA write, a
 * read of the same bytes and a send, all of one seeded size. The node checks every payload, that
 * each operation completes once and in order, and that each connection ends once.
 */
#ifndef RELIABILITY_NODE_H
#define RELIABILITY_NODE_H

#include "harness/fixture.h"
#include "require.h"

/* The operations of one work queue. */
struct queue {
	uint64_t posted, completed;
	bool failed;
};

struct end {
	struct end *next, **from;
	struct node *node;
	DAT_EP_HANDLE ep;
	struct buffer memory;
	DAT_RMR_TRIPLET own_window, peer_window;
	struct queue requests, receives;

	bool active, established;
	DAT_EVENT_NUMBER ending; /* 0 until the connection has ended */
	int rounds;              /* still to run; call end_start_round() after raising it */
	bool then_disconnect;    /* once all the rounds have run */
	bool in_round, echoed;
	uint32_t seed;
	uint32_t early; /* the size of a message that overtook the established event */
};

struct node {
	struct side side;
	DAT_EVD_HANDLE evd; /* is each of the side's four, so it has every kind of event */
	struct target self;
	uint32_t capacity; /* the largest transfer; the same at both ends */
	DAT_TIMEOUT connect_timeout;
	DAT_TIMEOUT event_timeout; /* how long the next event may take */
	uint64_t random;

	struct end *ends; /* each is freed when it has ended and all its work is back */
	int open;
	long echoes;
	long finished; /* active ends that ran every round */
	long cut_short;
	DAT_EVENT_NUMBER last_ending;
};

enum {
	SMALL = 1024,
	LARGE = 160 * 1024, /* past every size at which a provider changes its method */
};

void node_open(struct node *node, uint32_t capacity);
/* Closes gracefully, which fails if an object was left behind. */
void node_close(struct node *node);
void node_abort(struct node *node);

/* A second node on the IA and zone of another, for another thread. */
void node_join(struct node *node, const struct node *host);
void node_leave(struct node *node);

/* The end may be used for as long as it is in node->ends. */
struct end *node_connect(struct node *node, const struct target *target, int rounds,
			 bool then_disconnect);
/* Handles one event. False if none came in time. */
bool node_step(struct node *node, DAT_TIMEOUT timeout);
/* Handles one event, which must come. */
void node_advance(struct node *node);
/* Steps until only this many ends are open. */
void node_settle(struct node *node, int open);
/* Connects to itself, runs a few rounds and disconnects; all of that must succeed. */
void node_exercise(struct node *node);

void end_start_round(struct end *end);
/* Runs more rounds on an end that stays connected, and waits for them. */
void end_exercise(struct end *end, int rounds);
/* Posts an RDMA read on an idle connection, which fails if the peer has died. */
void end_probe(struct end *end);

/* Returns once another thread waits on the empty EVD. */
void await_waiter(DAT_EVD_HANDLE evd);

/* Makes one connection, so that the libraries set up what they keep, and counts what is held. */
struct resources warm_up(void);

#endif
