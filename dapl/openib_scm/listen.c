/* SPDX-License-Identifier: BSD-2-Clause */
/* A service point's listening sockets. */
#include "common/log.h"
#include "openib_scm/scm.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* With no descriptor to spare, a peer that has been silent this long makes way. */
#define PATIENCE DAPL_SECOND
#define PAUSE (50 * DAPL_MS)

struct scm_listener {
	struct dapl_sp *sp;
	struct dapl_watch watch;
	struct dapl_timer pause;
};

static void on_pause_over(struct dapl_timer *timer)
{
	struct scm_listener *listener = container_of(timer, struct scm_listener, pause);

	dapl_watch_change(listener->sp->obj.ia, &listener->watch, EPOLLIN);
}

/* The connection stays in the kernel's backlog meanwhile. */
static void make_room(struct scm_listener *listener)
{
	struct dapl_ia *ia = listener->sp->obj.ia;
	struct scm *scm = ia->cm;
	int64_t now = dapl_now();

	if (!dapl_list_empty(&scm->greeting)) {
		struct scm_link *oldest =
			container_of(scm->greeting.next, struct scm_link, greeting_link);

		if (now - oldest->arrived >= PATIENCE) {
			scm_dismiss(oldest, DCNT_IA_CM_ERR_TIMEOUT);
			return;
		}
	}
	dapl_warn_once("scm needs a descriptor for each connection: %m; see ulimit -n");
	dapl_watch_change(ia, &listener->watch, 0);
	dapl_timer_set(ia, &listener->pause, now + PAUSE, on_pause_over);
}

static void on_incoming(struct dapl_watch *watch, uint32_t events)
{
	struct scm_listener *listener = container_of(watch, struct scm_listener, watch);
	union dapl_address remote = { 0 };
	socklen_t size = sizeof(remote);
	int fd = accept4(watch->fd, &remote.sa, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

	(void)events;
	if (fd >= 0)
		scm_greet(listener->sp, fd, &remote);
	else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
		make_room(listener);
}

static DAT_RETURN open_listener(struct scm_listener *listener, struct dapl_sp *sp, uint16_t port)
{
	struct dapl_ia *ia = sp->obj.ia;
	const struct scm *scm = ia->cm;
	union dapl_address local = ia->address;
	int fd = scm_socket();
	DAT_RETURN ret;

	if (fd < 0)
		return dapl_errno_status(errno, "socket", DAT_RESOURCE_MEMORY);
	/* A peer may know this host by any of its addresses. */
	if (!scm->one_interface)
		local.in.sin_addr.s_addr = htonl(INADDR_ANY);
	dapl_address_set_port(&local, port);

	listener->sp = sp;
	if (!bind(fd, &local.sa, sizeof(local.in)) && !listen(fd, INT_MAX))
		ret = dapl_watch_add(ia, &listener->watch, fd, EPOLLIN, on_incoming);
	else if (errno == EADDRINUSE)
		ret = DAT_CONN_QUAL_IN_USE;
	else
		ret = dapl_errno_status(errno, "listening", DAT_RESOURCE_MEMORY);
	if (ret != DAT_SUCCESS)
		close(fd);
	return ret;
}

DAT_RETURN scm_listen(struct dapl_sp *sp)
{
	uint16_t ports[2];
	struct scm_listener *listeners = calloc(ARRAY_SIZE(ports), sizeof(*listeners));

	scm_ports(sp->qualifier, ports);

	DAT_RETURN ret = listeners ? open_listener(&listeners[0], sp, ports[0]) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(listeners);
		return ret;
	}
	/* Only uDAPL 2.1 dials this one first, so it is no loss if it cannot be had. */
	if (ports[1])
		open_listener(&listeners[1], sp, ports[1]);
	sp->cm = listeners;
	return DAT_SUCCESS;
}

static void close_listener(struct dapl_ia *ia, struct scm_listener *listener)
{
	if (!listener->watch.ready)
		return;
	dapl_timer_cancel(ia, &listener->pause);
	dapl_watch_cancel(ia, &listener->watch);
	close(listener->watch.fd);
}

void scm_unlisten(struct dapl_sp *sp)
{
	struct dapl_ia *ia = sp->obj.ia;
	struct scm *scm = ia->cm;
	struct scm_listener *listeners = sp->cm;

	close_listener(ia, &listeners[0]);
	close_listener(ia, &listeners[1]);
	free(listeners);

	dapl_list_for_each(item, &scm->greeting) {
		struct scm_link *link = container_of(item, struct scm_link, greeting_link);

		if (link->sp == sp)
			scm_dismiss(link, DCNT_IA_CM_ERR_REJ_TX);
	}
}
