/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The socket on which an adapter answers `datinfo --pid`; base/status.h has the protocol.
 *
 * A report is made in memory and sent without blocking, so a reader that stalls holds up only other
 * readers. A pause follows each report, so that even a loop of them takes little of the IA's lock.
 */
#include "base/status.h"
#include "base/user.h"
#include "common/api/api.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	BACKLOG = 8,
	PAUSE_FACTOR = 10, /* times as long as the report took to make */
};

#define SHORTEST_PAUSE (5 * DAPL_MS)

static void on_pause_over(struct dapl_timer *timer)
{
	struct dapl_ia *ia = container_of(timer, struct dapl_ia, status.timer);

	dapl_watch_change(ia, &ia->status.listener, EPOLLIN);
}

static void close_watched(struct dapl_ia *ia, struct dapl_watch *watch)
{
	if (!watch->ready)
		return;
	dapl_watch_cancel(ia, watch);
	close(watch->fd);
}

static void end_report(struct dapl_ia *ia)
{
	struct dapl_status *self = &ia->status;

	close_watched(ia, &self->client);
	free(self->text);
	self->text = NULL;
	dapl_service_take_spare_fd(ia);
	dapl_timer_set(ia, &self->timer, dapl_now() + SHORTEST_PAUSE + PAUSE_FACTOR * self->cost,
		       on_pause_over);
}

static void on_timeout(struct dapl_timer *timer)
{
	end_report(container_of(timer, struct dapl_ia, status.timer));
}

static void on_writable(struct dapl_watch *watch, uint32_t events)
{
	struct dapl_ia *ia = container_of(watch, struct dapl_ia, status.client);
	struct dapl_status *self = &ia->status;
	ssize_t sent =
		send(watch->fd, self->text + self->sent, self->size - self->sent, MSG_NOSIGNAL);

	(void)events;
	if (sent > 0)
		self->sent += (size_t)sent;
	if (self->sent == self->size || (sent < 0 && errno != EAGAIN))
		end_report(ia);
}

static bool make_report(struct dapl_ia *ia)
{
	struct dapl_status *self = &ia->status;
	int64_t start = dapl_now();
	FILE *out = open_memstream(&self->text, &self->size);

	if (!out)
		return false;
	dapl_status_report(ia, out);
	self->sent = 0;
	self->cost = dapl_now() - start;
	return fclose(out) == 0 && self->text;
}

static void on_connection(struct dapl_watch *watch, uint32_t events)
{
	struct dapl_ia *ia = container_of(watch, struct dapl_ia, status.listener);
	struct dapl_status *self = &ia->status;
	pid_t pid;

	/* A process that has run out of descriptors is one that a user will want to look at. */
	(void)events;
	dapl_service_release_spare_fd(ia);
	dapl_watch_change(ia, watch, 0);
	self->cost = 0;

	int fd = dapl_descriptor(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

	if (fd >= 0 && dapl_user_owns_peer(fd, &pid) && make_report(ia) &&
	    dapl_watch_add(ia, &self->client, fd, EPOLLOUT, on_writable) == DAT_SUCCESS) {
		dapl_timer_set(ia, &self->timer, dapl_now() + DAPL_STATUS_TIMEOUT, on_timeout);
		return;
	}
	if (fd >= 0)
		close(fd);
	end_report(ia);
}

void dapl_status_open(struct dapl_ia *ia)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length =
		snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			 DAPL_STATUS_PREFIX "%d/%08x%08x", getpid(), dapl_random(), dapl_random());
	int fd = dapl_descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd >= 0 &&
	    !bind(fd, (struct sockaddr *)&address,
		  offsetof(struct sockaddr_un, sun_path) + 1 + length) &&
	    !listen(fd, BACKLOG) &&
	    dapl_watch_add(ia, &ia->status.listener, fd, EPOLLIN, on_connection) == DAT_SUCCESS)
		return;
	dapl_log(DAPL_LOG_UTIL, "%s: datinfo --pid will get no answer: %m", dapl_ia_name(ia));
	if (fd >= 0)
		close(fd);
}

void dapl_status_close(struct dapl_ia *ia)
{
	dapl_timer_cancel(ia, &ia->status.timer);
	close_watched(ia, &ia->status.client);
	close_watched(ia, &ia->status.listener);
	free(ia->status.text);
}
