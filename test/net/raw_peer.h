/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that a test plays by hand, on a blocking socket. Anything unexpected fails the test. */
#ifndef TEST_NET_RAW_PEER_H
#define TEST_NET_RAW_PEER_H

#include "conformance/fixture.h"
#include "net/wire.h"

/* A TCP connection to the side's service point, at this numeric address. Or -1. */
int raw_connect(const struct side *server, const char *host);
/* A listening socket on loopback. */
int raw_listen(DAT_CONN_QUAL *qualifier);
/* Gives the side a new endpoint, and connects to that. */
int raw_establish(struct side *server);

void raw_write(int fd, const void *bytes, size_t size);
void raw_read(int fd, void *bytes, size_t size);
void raw_write_handshake(int fd, struct net_handshake message);
struct net_handshake raw_read_handshake(int fd);
/* The payload is made of ones. A body is left to the caller, in both directions. */
void raw_write_frame(int fd, struct net_header header);
struct net_header raw_read_frame(int fd);

/* Waits for the other end to close, and closes this one. */
void raw_expect_close(int fd);

#endif
