/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an adapter, and the process's exit. */
#include "base/proc.h"
#include "base/user.h"
#include "shm/visit.h"
#include "soft/bias.h"
#include "soft/handshake.h"
#include "soft/output.h"

#include <stdio.h>

#define BLANKS " \t"

enum {
	/* Of waiting for a lock, which the exiting thread itself may hold. */
	EXIT_ROUNDS = DAPL_SPIN_ROUNDS + 400,
	CLOSE_LOOKS = 100,
};

static bool lock_at_exit(struct dapl_lock *lock)
{
	for (unsigned tries = 0, rounds = 0; tries < EXIT_ROUNDS; tries++, dapl_backoff(&rounds))
		if (dapl_trylock(lock))
			return true;
	return false;
}

/* libfabric has shut down by now, so beside a fabric only the socket is used. */
void soft_exiting(struct dapl_ia *core)
{
	const struct soft_frame exiting = { .type = SOFT_EXITING };

	soft_for_each_conn(conn, soft_ia(core)) {
		if (!soft_peer_may_be_connected(conn) || !conn->socket.ready ||
		    !lock_at_exit(&conn->lock))
			continue;
		if (conn->on_socket) {
			soft_send_bare(conn, exiting);
			net_stream_flush(&conn->stream, false);
		} else {
			soft_send_aside(conn, exiting);
		}
		dapl_unlock(&conn->lock);
	}
}

/* The core closes the descriptors that it watches, which include every socket. */
void soft_forked(struct dapl_ia *core)
{
	const struct soft_ia *ia = soft_ia(core);

	dapl_close(ia->board_file);
	dapl_close(ia->wake_socket);
	dapl_close(ia->event_fd);
	dapl_close(ia->keys.maps);
}

/* A peer answers a goodbye by closing. One that is stopped is left once its kernel has ours. */
static void close_connections(struct soft_ia *ia)
{
	int64_t deadline = dapl_now() + DAPL_CLOSE_LIMIT;

	soft_for_each_conn(conn, ia)
		if (conn->established && !conn->leaving)
			soft_conn_close(conn);

	dapl_channel_subscribe(&ia->channel, 1);
	for (int64_t now; ia->in_use && (now = dapl_now()) < deadline;) {
		dapl_service_step(ia->core, now + DAPL_CLOSE_LIMIT / CLOSE_LOOKS);
		soft_watchdog_look(ia);
	}
	soft_for_each_conn(conn, ia)
		if (conn->established)
			soft_conn_free(conn);
}

void soft_close(struct dapl_ia *core)
{
	struct soft_ia *ia = soft_ia(core);

	if (ia->in_use)
		close_connections(ia);
	dapl_task_cancel(core, &ia->watchdog_task);
	dapl_timer_cancel(core, &ia->watchdog);
	soft_progress_fini(ia);
	if (ia->fabric)
		fabric_close(ia->fabric);
	for (uint32_t doorbell = 0; doorbell < DAPL_MIN(ia->made, SHM_DOORBELLS); doorbell++) {
		for (struct soft_conn *conn = ia->conns[doorbell], *next; conn; conn = next) {
			next = conn->next;
			free(conn);
		}
	}
	soft_keys_fini(&ia->keys);
	shm_board_unmap(&ia->own);
	dapl_close(ia->board_file);
	memset(&ia->secret, 0, sizeof(ia->secret));
}

/*
 * The registry appends words to dat.conf's device string. This finds the one that starts with `key`
 * and copies its value, or else leaves that empty. False if it is empty or too long.
 */
static bool read_option(struct dapl_ia *core, const char *params, const char *key,
			char value[SOFT_MAX_NAME])
{
	const size_t prefix = strlen(key);

	value[0] = '\0';
	for (size_t length; *(params += strspn(params, BLANKS)); params += length) {
		length = strcspn(params, BLANKS);
		if (strncmp(params, key, prefix) != 0)
			continue;
		if (length == prefix || length - prefix >= SOFT_MAX_NAME) {
			dapl_warn(core, "%s needs a name of 1 to %d bytes", key, SOFT_MAX_NAME - 1);
			return false;
		}
		snprintf(value, SOFT_MAX_NAME, "%.*s", (int)(length - prefix), params + prefix);
	}
	return true;
}

static DAT_RETURN open_fabric(struct soft_ia *ia, const char *domain)
{
	const struct fabric_config config = { ia->fabric_name, domain[0] ? domain : NULL,
					      &ia->core->address, ia->core->query_only };

	return fabric_open(&config, &ia->fabric);
}

static DAT_RETURN find_network(struct soft_ia *ia, const char *params)
{
	struct dapl_ia *core = ia->core;
	char listen[SOFT_MAX_NAME];
	char local[SOFT_MAX_NAME];
	char domain[SOFT_MAX_NAME];
	DAT_RETURN ret = dapl_address_of_params(&core->address, params);

	if (ret != DAT_SUCCESS)
		return ret;
	if (!read_option(core, params, "listen=", listen) ||
	    !read_option(core, params, "local=", local) ||
	    !read_option(core, params, "domain=", domain) ||
	    !read_option(core, params, "fabric=", ia->fabric_name))
		return DAPL_OPEN_NO_DEVICE;
	ia->any_address = strcmp(listen, "any") == 0;
	if (strcmp(local, "shm") == 0 && shm_ring_is_possible())
		ia->reach |= SOFT_LOCAL;

	params += strspn(params, BLANKS);
	snprintf(core->attr.adapter_name, sizeof(core->attr.adapter_name), "%.*s",
		 (int)strcspn(params, BLANKS), params);
	return ia->fabric_name[0] ? open_fabric(ia, domain) : DAT_SUCCESS;
}

/* Where shared memory cannot be had, an adapter that also has TCP uses that alone. */
static DAT_RETURN make_board(struct soft_ia *ia)
{
	if (shm_board_create(&ia->own, ia->reach & SOFT_LOCAL, &ia->board_file))
		return DAT_SUCCESS;
	if (ia->reach == (SOFT_LOCAL | SOFT_REMOTE) && (errno == ENOSYS || errno == EPERM)) {
		ia->reach = SOFT_REMOTE;
		dapl_take_denial();
		if (shm_board_create(&ia->own, false, &ia->board_file))
			return DAT_SUCCESS;
	}
	return dapl_errno_status(errno, "making the adapter's shared memory", DAT_RESOURCE_MEMORY);
}

static DAT_RETURN start(struct soft_ia *ia)
{
	DAT_RETURN ret = make_board(ia);

	soft_bias_init();
	soft_secret_init(&ia->secret, ia->settings.secret);
	dapl_list_init(&ia->backlogs);
	ia->pid = getpid();
	ia->pid_namespace = dapl_pid_namespace();
	if (ia->reach == SOFT_LOCAL) {
		ia->user = dapl_user_outer_id();
		ia->other_user = ia->user;
	}
	if (ia->reach & SOFT_LOCAL && (ia->settings.cross_memory || ia->settings.ptracer))
		shm_admit_visitors(ia->settings.ptracer);
	if (ret == DAT_SUCCESS)
		ret = soft_keys_init(&ia->keys, &ia->own);
	if (ret == DAT_SUCCESS)
		ret = soft_progress_init(ia);
	return ret;
}

DAT_RETURN soft_open(struct dapl_ia *core, const char *params)
{
	struct soft_ia *ia = soft_ia(core);
	DAT_RETURN ret = DAT_SUCCESS;

	ia->core = core;
	ia->reach = soft_default_reach;
	ia->epoll_fd = ia->event_fd = ia->wake_socket = ia->board_file = -1;
	if (ia->reach & SOFT_REMOTE) {
		ret = find_network(ia, params);
		dapl_address_gid(&core->address, core->port.gid);
		memcpy(core->port.guid, core->port.gid + 8, sizeof(core->port.guid));
	} else {
		/* Any parameters will do, so that it can have a name that programs hard-code. */
		core->address.in =
			(struct sockaddr_in){ .sin_family = AF_INET,
					      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		dapl_address_gid(&core->address, core->port.gid);
		strcpy(core->attr.adapter_name, "shm");
	}
	core->port.mtu = SOFT_MAX_DATAGRAM;
	if (ret == DAT_SUCCESS && !core->query_only)
		ret = start(ia);
	if (ret != DAT_SUCCESS)
		soft_close(core);
	return ret;
}
