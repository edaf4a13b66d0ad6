/* SPDX-License-Identifier: BSD-2-Clause */
/* Unix sockets with abstract names: for listening and handshakes, and for waking an adapter. */
#ifndef SHM_SOCKET_H
#define SHM_SOCKET_H

#include "base/address.h"

#include <sys/socket.h>
#include <sys/un.h>

#define SHM_MAX_FDS 2

struct shm_name {
	struct sockaddr_un address;
	socklen_t size;
};

/* Where one user listens with shared memory alone. */
struct shm_name shm_user_name(uid_t user, DAT_CONN_QUAL qualifier);
/* What stands beside a TCP listener on this address; or on every address, given NULL. */
struct shm_name shm_address_name(const union dapl_address *address, DAT_CONN_QUAL qualifier);
/* Stores the users under whose names something listens on the qualifier, and counts them. */
size_t shm_listener_users(DAT_CONN_QUAL qualifier, uid_t *users, size_t max);

/* Whether it is one of this host's own. */
bool shm_address_is_local(const union dapl_address *address);

/* Those below set errno if they fail. No socket blocks. */

int shm_socket_new(void);
/* A socket to a listener of our own user's, or -1. EAGAIN says that its backlog is full. */
int shm_socket_connect(struct shm_name name, pid_t *pid);
/* These two work on TCP as well, where no descriptors travel. Unused ones are -1. */
bool shm_socket_send(int socket, const void *message, size_t size, const int fds[SHM_MAX_FDS]);
ssize_t shm_socket_receive(int socket, void *message, size_t size, int fds[SHM_MAX_FDS]);

int shm_wake_socket_new(uint64_t name);
/* Unread datagrams count against the sender, so this can fail if hundreds of peers are stopped. */
bool shm_wake_socket_send(int socket, uint64_t to);
void shm_wake_socket_clear(int socket);

#endif
