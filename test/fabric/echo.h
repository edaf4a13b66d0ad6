/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers in other processes that send back whatever arrives, and our ends of the streams to them.
 * Both sides sleep on the fabric's descriptor and touch a stream only when it has news, so a lost
 * wake-up is a hang. A process has one fabric.
 */
#ifndef TEST_FABRIC_ECHO_H
#define TEST_FABRIC_ECHO_H

#include "net/fabric/stream.h"

struct peer {
	pid_t pid;
	int socket;
};

/* The bytes are a function of their position, and move in pieces of seeded sizes. */
struct conn {
	struct fabric_stream *stream;
	struct fabric_stream_name peer_name;
	size_t to_write, written, read;
	bool deaf; /* it is not read */
	int error;
	unsigned seed;
};

extern const char *provider;
extern struct fabric *ours;
extern int wake_fd;

DAT_RETURN try_open(const char *name, const char *domain);

/* This comes before the caller's own open. The peer opens at its first use, and dies with the
 * caller. */
struct peer start_peer(void);
void stop_peer(struct peer peer);
void kill_peer(struct peer peer);
/* The peer closes its streams. With `reopen`, it then closes its fabric and opens another. */
void hang_up(struct peer peer, bool reopen);

/* Does the handshake up to the join. */
void begin_conn(struct conn *conn, struct peer peer);
void open_conn(struct conn *conn, struct peer peer);
/* The peer is the side that connects. */
void accept_conn(struct conn *conn, struct peer peer);
/* Writes what fits, and leaves the rest to later waits. */
void start_writing(struct conn *conn, size_t size);
/* Waits until all has come back, or the stream has failed. */
void await_echo(struct conn *conn);
void exchange(struct conn *conn, size_t size);

#endif
