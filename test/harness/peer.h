/* SPDX-License-Identifier: BSD-2-Clause */
/* How a test starts other processes, and talks to them. */
#ifndef TEST_HARNESS_PEER_H
#define TEST_HARNESS_PEER_H

#include <stddef.h>
#include <sys/types.h>

/* Zeroed memory that forked children share. */
void *shared_memory(size_t size);

/* As fork(), but the child dies with its parent. */
pid_t fork_child(void);
/*
 * The same for a process that will open an adapter as the test's peer. It does so in the network
 * namespace at the path $PEER_NETWORK, and with $PEER_IA as its ia_name, if those are set.
 */
pid_t fork_peer(void);
/* The same, with a socket between the two. Each process gets its own end in `line`. */
pid_t fork_peer_with(int *line);
void tell(int line, const void *bytes, size_t size);
/* Waits for all of the bytes. */
void hear(int line, void *bytes, size_t size);
void require_clean_exit(pid_t child);

#endif
