/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for the frame engine, which drives fabric links from one thread. A link that the test
 * does not poll behaves as a frozen peer, at exactly the point that the test chooses.
 *
 * Both ends of a channel know the same script of steps. The sender plays it, and the receiver
 * checks every byte against it.
 */
#ifndef TEST_FABRIC_ENGINE_H
#define TEST_FABRIC_ENGINE_H

#include "net/fabric/fabric.h"

#include <check.h>

/* Some bytes of the stream, and then perhaps a body. */
struct step {
	uint32_t bytes, body;
	unsigned send_segments, receive_segments; /* no receive segments means "discard" */
};

struct direction {
	const struct step *steps;
	size_t count, next;
	uint32_t offset; /* in the step's bytes */
	bool in_body;
	struct net_body body;
	unsigned char *memory;
};

/* One end of a channel. */
struct net_conn {
	struct net_channel *channel;
	struct net_channel_name name;
	int socket;
	struct direction out, in;
	bool blocked, stopped, ended;
	bool outlive_end; /* a stop() that waits for the peer needs a second thread to finish */
	enum net_channel_end how;
};

extern const char *fabric_name;

DAT_RETURN try_open_link(const char *fabric, struct net_link **link);
struct net_link *open_link(void);

/* Opens both ends without starting them. */
void open_pair(struct net_link *a_link, struct net_conn *a, struct net_link *b_link,
	       struct net_conn *b);
void start(struct net_conn *conn, const struct net_conn *peer);
void connect_pair(struct net_link *a_link, struct net_conn *a, struct net_link *b_link,
		  struct net_conn *b);
void stop(struct net_conn *conn);
void close_conn(struct net_conn *conn);

/* Starts to send `steps`, which must outlive the transfer. */
void play(struct net_conn *from, struct net_conn *to, const struct step *steps, size_t count);

static inline bool done(const struct direction *direction)
{
	return direction->next == direction->count;
}

/* Polls the links, of which `b` may be NULL. If they are idle, sleeps on their descriptors. */
void run_once(struct net_link *a, struct net_link *b, int64_t deadline);

#define RUN_UNTIL(a, b, condition)                                                                 \
	for (int64_t deadline_ = dapl_now() + 20 * DAPL_SECOND; !(condition);)                     \
	run_once(a, b, deadline_)

#endif
