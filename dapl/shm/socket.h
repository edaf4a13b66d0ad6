/* SPDX-License-Identifier: BSD-2-Clause */
/* The provider's sockets, which all have abstract names. Nothing blocks; failures set errno. */
#ifndef SHM_SOCKET_H
#define SHM_SOCKET_H

#include "base/util.h"

#include <sys/socket.h>
#include <sys/un.h>

#define SHM_MAX_FDS 3

struct shm_name {
	struct sockaddr_un address;
	socklen_t size;
};

/* Each user has a space of qualifiers, named by dapl_user_outer_id(). */
struct shm_name shm_listener_name(uid_t user, DAT_CONN_QUAL qualifier);

/* Finds up to `max` users in whose name something listens on the qualifier. It is slow. */
size_t shm_listener_users(DAT_CONN_QUAL qualifier, uid_t *users, size_t max);

/* A link's socket. */
int shm_socket_new(void);
bool shm_socket_connect(int socket, struct shm_name name);
bool shm_socket_send(int socket, const void *message, size_t size, const int *fds, size_t count);
/*
 * As recv(), and descriptors that did not come are -1. The end of the stream is ECONNRESET if the
 * peer closed with a message of ours unread. A message whose descriptors did not fit is EMFILE.
 */
ssize_t shm_socket_receive(int socket, void *message, size_t size, int fds[SHM_MAX_FDS]);

/* An adapter's wake-up socket. It takes empty datagrams, so a peer needs no descriptor for it. */
struct shm_name shm_wake_name(uint64_t nonce);
int shm_wake_socket_new(struct shm_name name);

/* The rest are not cancellation points, so locks may be held. */
bool shm_wake_socket_send(int socket, const struct shm_name *to);
void shm_wake_socket_clear(int socket);
void shm_socket_wake_up(int socket);
bool shm_socket_hung_up(int socket);

#endif
