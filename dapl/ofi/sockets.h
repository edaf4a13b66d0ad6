/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric's descriptors. It leaves them inheritable, reads a caller's first message with a
 * blocking call, waits for that message for ever, and offers no way to change any of this. But it
 * hands out the epoll sets that hold them, and the kernel lists the members of a set. We only
 * adjust what we find there; all traffic is libfabric's.
 */
#ifndef OFI_SOCKETS_H
#define OFI_SOCKETS_H

#include "base/address.h"

#include <stdio.h>
#include <sys/epoll.h>

/* Makes a new queue's epoll set, and what libfabric wakes it with, close on exec. */
void ofi_sockets_seal(int set);

/*
 * libfabric 1.17 writes to a socket pair for each completion, and reads it back when the set next
 * shows it: three system calls that are of use only to a sleeper. While it is muted, the set does
 * not show it, so it stays set and costs nothing.
 */
struct ofi_bell {
	int set, fd; /* -1 if there is none */
	struct epoll_event event;
	bool muted;
};

void ofi_bell_find(struct ofi_bell *bell, int set);
void ofi_bell_mute(struct ofi_bell *bell, bool muted);

/* The number that the next descriptor is likely to get. `any` is any open one. */
int ofi_sockets_guess(int any);

/*
 * Finds the socket under `set` that has this local or remote address, trying `guess` first. It
 * will close on exec and in a forked child. Returns it, or -1.
 */
int ofi_socket_adopt(int set, int guess, const union dapl_address *address, bool remote);
/* Before libfabric closes it. */
void ofi_socket_disown(int fd);
/* Has a connected socket fail once the peer's host has been unreachable for this long. */
void ofi_socket_limit(int fd, int64_t timeout_ms);
/* While it is corked, what is sent on it is gathered into full packets. */
void ofi_socket_cork(int fd, bool corked);
/* Whether a socket that has failed did so because of that limit. */
bool ofi_socket_timed_out(int fd, int64_t timeout_ms);

/* A listening socket, and the callers that it has accepted but not yet heard from. */
struct ofi_lobby {
	int fd;
	FILE *members; /* stays open, since callers may use up every descriptor */
	int newest;
};

/* False, with errno set, if the socket cannot be found. */
bool ofi_lobby_open(struct ofi_lobby *lobby, int set);
/* Makes new callers harmless, and hangs up on those this old. Returns how many there are. */
unsigned ofi_lobby_check(struct ofi_lobby *lobby, int64_t age_ms);
void ofi_lobby_close(struct ofi_lobby *lobby);

#endif
