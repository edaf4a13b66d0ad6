/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/user.h"

#include "base/proc.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	USUAL_OVERFLOW_ID = 65534
};

struct id_map {
	uid_t inner, outer;
	bool complete; /* every user of the host has an id in this namespace */
};

static bool take_extent(const char *line, void *context)
{
	struct id_map *map = context;
	char *next;
	unsigned long inner = strtoul(line, &next, 10);
	unsigned long outer = strtoul(next, &next, 10);
	unsigned long count = strtoul(next, NULL, 10);

	if (map->inner >= inner && map->inner - inner < count)
		map->outer = outer + (map->inner - inner);
	map->complete = count == UINT32_MAX;
	return true;
}

static struct id_map read_id_map(void)
{
	struct id_map map = { geteuid(), geteuid(), false };

	dapl_proc_read("/proc/self/uid_map", take_extent, &map);
	return map;
}

uid_t dapl_user_outer_id(void)
{
	return read_id_map().outer;
}

static bool take_id(const char *line, void *id)
{
	*(uid_t *)id = strtoul(line, NULL, 10);
	return false;
}

/* What the kernel reports for every user that has no id in our namespace. */
static uid_t overflow_id(void)
{
	static _Atomic(uid_t) known;

	if (!known) {
		uid_t id = USUAL_OVERFLOW_ID;

		dapl_proc_read("/proc/sys/kernel/overflowuid", take_id, &id);
		known = id;
	}
	return known;
}

bool dapl_user_owns_peer(int socket, pid_t *pid)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.uid != geteuid())
		return false;
	*pid = peer.pid;
	if (peer.uid != overflow_id() || read_id_map().complete)
		return true;
	/* The ids prove nothing. The kernel compares the real users when asked about a signal. */
	return peer.pid > 0 && !kill(peer.pid, 0);
}
