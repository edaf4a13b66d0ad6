/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer of the shm-tcp adapter that a test plays by hand, on either path. Anything unexpected
 * fails the test. A program that links this starts with DAPL_SECRET set to RAW_SECRET.
 */
#ifndef TEST_SOFT_RAW_H
#define TEST_SOFT_RAW_H

#include "harness/fixture.h"
#include "soft/soft.h"

#define RAW_SECRET "known to the tests alone"

enum path {
	TCP,
	SHM,
	PATHS
};

struct raw {
	enum path path;
	int fd;
	struct soft_hello ours, theirs; /* the next message to be said, and the last one heard */
	struct soft_transcript transcript;
	int files[SHM_MAX_FDS]; /* that go with a REQUEST or an ACCEPT */
	struct shm_view board;
	struct shm_ring ring;
};

/* A socket that is connected to a port of this loopback address, or -1. */
int connect_on_loopback(const char *host, DAT_CONN_QUAL port);
/* Listens on a free port, and for SHM on the Unix socket that stands for it, which is returned. */
int raw_listen(enum path path, DAT_CONN_QUAL *qualifier);
/* Gives the side an endpoint unless it has one, and connects that with private data. */
void start_calling(struct side *side, DAT_CONN_QUAL qualifier);

/* These two start a peer: one that calls the side's service point, and one that is called. */
void raw_call(struct raw *raw, struct side *server, enum path path);
void raw_answer(struct raw *raw, int listener, enum path path);
void raw_close(struct raw *raw);
/* Waits for the other end to hang up, and closes this one. */
void raw_expect_close(struct raw *raw);

void raw_say(struct raw *raw, enum soft_message type);
/* Returns the message's type, or -1 if the other end has hung up. */
int raw_hear(struct raw *raw);
/* Puts in `ours` the proof that suits its nonce and the one that was heard. */
void raw_prove(struct raw *raw, bool caller);
/* As a caller, goes as far as having a REQUEST to send. */
void raw_greet(struct raw *raw);
/* Connects to the side's endpoint, which is made if there is none. */
void raw_establish(struct raw *raw, struct side *server, enum path path);

/* The data is made of ones. On a ring there must be room. */
void raw_send_frame(struct raw *raw, struct soft_frame frame);
/* Follows a store to the ring. */
void raw_notify(struct raw *raw);
/* These are for TCP. The second discards the data. */
void raw_write(const struct raw *raw, const void *bytes, size_t size);
struct soft_frame raw_next_frame(const struct raw *raw);

#endif
