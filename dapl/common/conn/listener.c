/* SPDX-License-Identifier: BSD-2-Clause */
/* Listening sockets, and the sockets whose connection request is still to come. */
#include "common/conn/conn.h"

#include <errno.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

/* How long a listener that lacks descriptors or memory leaves peers in the kernel's backlog. */
#define SHORTAGE_PAUSE (50 * DAPL_MS)
/* With no descriptor free for this long, silent peers are dropped, and then new ones refused. */
#define STALE_AFTER DAPL_SECOND

/* Pending requests may hold a quarter of the program's descriptors, within these two bounds. */
enum {
	FEW_PENDING = 16,
	PENDING_SHARE = 4,
	MOST_PENDING = 4096,
};

void dapl_pending_set_silent(struct dapl_pending *pending, bool silent)
{
	dapl_list_remove(&pending->silent_link);
	if (silent)
		dapl_list_append(&pending->sp->obj.ia->silent, &pending->silent_link);
}

void dapl_pending_remove(struct dapl_pending *pending)
{
	if (!dapl_list_linked(&pending->link))
		return;
	dapl_list_remove(&pending->link);
	dapl_list_remove(&pending->silent_link);
	pending->sp->obj.ia->pending_count--;
	dapl_timer_cancel(pending->sp->obj.ia, &pending->timer);
}

static void drop(struct dapl_pending *pending, bool timed_out)
{
	dapl_count(pending->sp->obj.ia, timed_out ? DCNT_IA_CM_ERR_TIMEOUT : DCNT_IA_CM_ERR_REJ_TX);
	dapl_pending_remove(pending);
	pending->drop(pending);
}

static void on_timeout(struct dapl_timer *timer)
{
	drop(container_of(timer, struct dapl_pending, timer), true);
}

void dapl_pending_add(struct dapl_pending *pending, struct dapl_sp *sp, dapl_drop_fn *drop_fn)
{
	struct dapl_ia *ia = sp->obj.ia;

	pending->sp = sp;
	pending->drop = drop_fn;
	pending->since = dapl_now();
	dapl_list_append(&ia->pending, &pending->link);
	ia->pending_count++;
	dapl_timer_set(ia, &pending->timer,
		       pending->since + ia->settings.hello_timeout_ms * DAPL_MS, on_timeout);
}

void dapl_pending_drop_all(struct dapl_sp *sp)
{
	dapl_list_for_each(link, &sp->obj.ia->pending) {
		struct dapl_pending *pending = container_of(link, struct dapl_pending, link);

		if (pending->sp == sp)
			drop(pending, false);
	}
}

/* Frees a descriptor, unless every pending request has a claim to its own. */
static bool drop_one(struct dapl_ia *ia)
{
	if (!dapl_list_empty(&ia->silent)) {
		drop(container_of(ia->silent.next, struct dapl_pending, silent_link), false);
		return true;
	}
	if (dapl_list_empty(&ia->pending))
		return false;

	struct dapl_pending *oldest = container_of(ia->pending.next, struct dapl_pending, link);

	if (dapl_now() - oldest->since < STALE_AFTER)
		return false;
	drop(oldest, true);
	return true;
}

static void on_pause_over(struct dapl_timer *timer)
{
	struct dapl_listener *listener = container_of(timer, struct dapl_listener, pause);

	dapl_watch_change(listener->sp->obj.ia, &listener->watch, EPOLLIN);
}

/*
 * Hangs up on the first peer in the backlog, which would otherwise wait out its timeout. Accepting
 * it takes a descriptor, so the adapter keeps one in reserve.
 */
static bool refuse_one(struct dapl_listener *listener)
{
	struct dapl_ia *ia = listener->sp->obj.ia;

	dapl_service_release_spare_fd(ia);

	int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		close(fd);
		dapl_count(ia, DCNT_IA_CM_ERR_REJ_TX);
	}
	dapl_service_take_spare_fd(ia);
	return fd >= 0;
}

static void take_pause(struct dapl_listener *listener)
{
	struct dapl_ia *ia = listener->sp->obj.ia;

	dapl_watch_change(ia, &listener->watch, 0);
	dapl_timer_set(ia, &listener->pause, dapl_now() + SHORTAGE_PAUSE, on_pause_over);
}

static void on_shortage(struct dapl_listener *listener, int error)
{
	struct dapl_ia *ia = listener->sp->obj.ia;
	int64_t now = dapl_now();

	if (drop_one(ia))
		return;
	if (!listener->short_since)
		listener->short_since = now;
	if (error == EMFILE)
		dapl_warn_once(
			"connections wait for a free descriptor: raise the limit with ulimit -n");
	if (error == EMFILE && now - listener->short_since >= STALE_AFTER && refuse_one(listener))
		return;
	take_pause(listener);
}

/* Peers that have not proved themselves must leave the program most of its descriptors. */
static bool is_crowded(const struct dapl_ia *ia)
{
	struct rlimit limit;

	return ia->pending_count >= FEW_PENDING && !getrlimit(RLIMIT_NOFILE, &limit) &&
	       ia->pending_count >= DAPL_MIN(limit.rlim_cur / PENDING_SHARE, MOST_PENDING);
}

/* One peer at a time, so that a storm does not keep the thread from handshakes under way. */
static void on_readable(struct dapl_watch *watch, uint32_t events)
{
	struct dapl_listener *listener = container_of(watch, struct dapl_listener, watch);
	union dapl_address from = { .in6 = { 0 } };
	socklen_t size = sizeof(from);

	(void)events;
	if (is_crowded(listener->sp->obj.ia) && !drop_one(listener->sp->obj.ia)) {
		take_pause(listener);
		return;
	}

	int fd = dapl_descriptor(accept4(watch->fd, &from.sa, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));

	if (fd >= 0) {
		listener->short_since = 0;
		listener->accepted(listener->sp, fd, &from);
	} else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
		on_shortage(listener, errno);
	}
}

DAT_RETURN dapl_listener_open(struct dapl_listener *listener, struct dapl_sp *sp, int fd,
			      const struct sockaddr *address, socklen_t size,
			      dapl_accepted_fn *accepted)
{
	if (fd < 0)
		return dapl_errno_status(errno, "socket", DAT_RESOURCE_MEMORY);
	listener->sp = sp;
	listener->accepted = accepted;

	DAT_RETURN ret =
		bind(fd, address, size) || listen(fd, INT_MAX)
			? dapl_errno_status(errno, "listen", DAT_RESOURCE_MEMORY)
			: dapl_watch_add(sp->obj.ia, &listener->watch, fd, EPOLLIN, on_readable);

	if (ret != DAT_SUCCESS)
		close(fd);
	return ret;
}

void dapl_listener_close(struct dapl_listener *listener)
{
	if (!listener->watch.ready)
		return;
	dapl_timer_cancel(listener->sp->obj.ia, &listener->pause);
	dapl_watch_cancel(listener->sp->obj.ia, &listener->watch);
	close(listener->watch.fd);
}

int dapl_bind_any_port(struct dapl_ia *ia, int fd, union dapl_address address)
{
	/* With no range this tries only port 0, which leaves the choice to the kernel. */
	struct dapl_port_range range = ia->settings.port_range;
	uint32_t count = range.last - range.first + 1U;
	uint32_t start = dapl_random() % count;
	int error = EADDRINUSE;

	for (uint32_t i = 0; i < count && error == EADDRINUSE; i++) {
		dapl_address_set_port(&address, (uint16_t)(range.first + (start + i) % count));
		error = bind(fd, &address.sa, dapl_address_size(&address)) ? errno : 0;
	}
	return error;
}
