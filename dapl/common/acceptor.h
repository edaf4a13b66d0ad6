/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A listening socket on the service thread. When descriptors or memory run out, callers wait in the
 * kernel's backlog and are tried again shortly. All of this needs the IA locked.
 */
#ifndef DAPL_ACCEPTOR_H
#define DAPL_ACCEPTOR_H

#include "common/service.h"

#include <sys/socket.h>

struct dapl_sp;

struct dapl_acceptor_ops {
	/* Takes over a caller's socket, which does not block. */
	void (*greet)(struct dapl_sp *sp, int fd);
	/* May be NULL. True if it has freed a descriptor. */
	bool (*make_room)(struct dapl_ia *ia);
};

/* Zeroed memory is a closed one. */
struct dapl_acceptor {
	struct dapl_sp *sp;
	const struct dapl_acceptor_ops *ops;
	struct dapl_watch watch;
	struct dapl_timer pause;
};

/*
 * Binds `fd` and listens on it, or closes it. It may be the -1 of a failed socket(), with errno
 * still set. Bare DAT_CONN_QUAL_IN_USE if the address is taken.
 */
DAT_RETURN dapl_acceptor_open(struct dapl_acceptor *acceptor, struct dapl_sp *sp, int fd,
			      const struct sockaddr *address, socklen_t size,
			      const struct dapl_acceptor_ops *ops);
void dapl_acceptor_close(struct dapl_acceptor *acceptor);

#endif
