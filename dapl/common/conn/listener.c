/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/acceptor.h"

#include "base/log.h"
#include "common/cm.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define PAUSE (50 * DAPL_MS)

static void on_pause_over(struct dapl_timer *timer)
{
	struct dapl_acceptor *acceptor = container_of(timer, struct dapl_acceptor, pause);

	dapl_watch_change(acceptor->sp->obj.ia, &acceptor->watch, EPOLLIN);
}

static void on_shortage(struct dapl_acceptor *acceptor, int error)
{
	struct dapl_ia *ia = acceptor->sp->obj.ia;

	if (acceptor->ops->make_room && acceptor->ops->make_room(ia))
		return;
	if (error == EMFILE)
		dapl_warn_once(
			"connections wait for a free descriptor: raise the limit with ulimit -n");
	dapl_watch_change(ia, &acceptor->watch, 0);
	dapl_timer_set(ia, &acceptor->pause, dapl_now() + PAUSE, on_pause_over);
}

/* One caller at a time, so that a storm does not keep the thread from connections under way. */
static void on_caller(struct dapl_watch *watch, uint32_t events)
{
	struct dapl_acceptor *acceptor = container_of(watch, struct dapl_acceptor, watch);
	int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	(void)events;
	if (fd >= 0)
		acceptor->ops->greet(acceptor->sp, fd);
	else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
		on_shortage(acceptor, errno);
}

DAT_RETURN dapl_acceptor_open(struct dapl_acceptor *acceptor, struct dapl_sp *sp, int fd,
			      const struct sockaddr *address, socklen_t size,
			      const struct dapl_acceptor_ops *ops)
{
	if (fd < 0)
		return dapl_errno_status(errno, "socket", DAT_RESOURCE_MEMORY);
	acceptor->sp = sp;
	acceptor->ops = ops;

	DAT_RETURN ret =
		bind(fd, address, size) || listen(fd, INT_MAX)
			? dapl_errno_status(errno, "listen", DAT_RESOURCE_MEMORY)
			: dapl_watch_add(sp->obj.ia, &acceptor->watch, fd, EPOLLIN, on_caller);

	if (ret != DAT_SUCCESS)
		close(fd);
	return ret;
}

void dapl_acceptor_close(struct dapl_acceptor *acceptor)
{
	if (!acceptor->watch.ready)
		return;
	dapl_timer_cancel(acceptor->sp->obj.ia, &acceptor->pause);
	dapl_watch_cancel(acceptor->sp->obj.ia, &acceptor->watch);
	close(acceptor->watch.fd);
}
