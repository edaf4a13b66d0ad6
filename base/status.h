/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How `datinfo --pid` and `datinfo --jobs` ask a process about itself.
 *
 * Each open adapter listens on an abstract Unix stream socket, named by this prefix, the process's
 * id, a slash and a random number. To a peer of the same user it writes one report and closes; it
 * reads nothing. To any other peer it closes at once. It serves one peer at a time, for at most
 * DAPL_STATUS_TIMEOUT.
 *
 * A report is lines of the form "TYPE key=value key=value", and then a line "end". In a value, "%"
 * and any byte that is a space or is not printable ASCII is written %XX. A reader should pass over
 * types and keys that it does not know. A key with nothing to say is left out. Keys that end in
 * _ms are times in milliseconds, up to now.
 *
 *   adapter   name provider device address version pending_requests unanswered_requests
 *             regions windows
 *   counters  one key for each counter of the adapter that is not 0
 *   listener  qualifier evd
 *   evd       id takes length depth taken polls waiter waiting_ms threshold cno
 *             `waiter` is "asleep", "spinning", or "polling" if dequeues keep finding it empty.
 *             `polls` counts waits, and dequeues that found nothing.
 *   cno       id waiters
 *   srq       id size available outstanding
 *   endpoint  id type state state_ms peer qualifier srq request_evd recv_evd connect_evd
 *             handshakes waits_for waits_ms failed flushed
 *             and, each for "requests" and "receives": _posted _outstanding _oldest _oldest_ms
 *             oldest_is_suppressed=1 if that request may have succeeded unseen
 *             and, while it has a connection, the keys of a peer
 *   handle    endpoint, and the keys of a peer: one record for each address handle
 *
 * A peer's keys are peer_address, peer_host, peer_pid, path, and peer_local=1 if that pid is in the
 * process's own namespace.
 *
 * Posts read no clock, so _oldest_ms is a lower bound: it counts from the first report that saw
 * that entry. waits_ms counts from when the transport found the stall. An object whose lock is
 * stuck has locked=1 in place of the keys that the lock guards.
 */
#ifndef DAPL_STATUS_H
#define DAPL_STATUS_H

#include "base/util.h"

#define DAPL_STATUS_PREFIX "dapl-status/"
#define DAPL_STATUS_TIMEOUT (2 * DAPL_SECOND)

#endif
