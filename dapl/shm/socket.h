/* SPDX-License-Identifier: BSD-2-Clause */
/* Abstract sockets, named by user and qualifier. None of these blocks; failures set errno. */
#ifndef SHM_SOCKET_H
#define SHM_SOCKET_H

#include "base/util.h"

#include <sys/socket.h>
#include <sys/un.h>

#define SHM_MAX_FDS 3

socklen_t shm_socket_name(struct sockaddr_un *address, DAT_CONN_QUAL qualifier);
int shm_socket_new(void);
bool shm_socket_connect(int socket, DAT_CONN_QUAL qualifier);

/* Anyone can bind or reach an abstract name, so both ends ask this. */
bool shm_socket_same_user(int socket, pid_t *pid);

bool shm_socket_send(int socket, const void *message, size_t size, const int *fds, size_t count);
/* As recv(). Descriptors that did not come are -1. */
ssize_t shm_socket_receive(int socket, void *message, size_t size, int fds[SHM_MAX_FDS]);

/* These two are no cancellation points, so locks may be held. */
void shm_socket_nudge(int socket);
bool shm_socket_hung_up(int socket);

#endif
