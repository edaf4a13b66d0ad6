/* SPDX-License-Identifier: BSD-2-Clause */
/* Consumer notification objects; cno.h says when they trigger. */
#include "common/queue/cno.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct dapl_cno *cno_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_CNO);
}

/* An agent is called once, with nothing locked, so it may call the library. */
static void call_agent(struct dapl_cno *cno)
{
	struct dapl_ia *ia = cno->obj.ia;

	dapl_lock(&cno->lock);
	DAT_OS_WAIT_PROXY_AGENT agent = cno->agent;
	struct dapl_evd *evd = cno->closing ? NULL : cno->last;
	cno->agent = DAT_OS_WAIT_PROXY_AGENT_NULL;
	dapl_unlock(&cno->lock);

	if (!agent.proxy_agent_func)
		return;
	dapl_ia_unlock(ia);
	agent.proxy_agent_func(agent.instance_data, evd);
	dapl_ia_lock(ia);
}

static void run_agent(struct dapl_task *task)
{
	call_agent(container_of(task, struct dapl_cno, agent_task));
}

static void set_ready(struct dapl_cno *cno, struct dapl_evd *evd, bool ready)
{
	bool was_empty = dapl_list_empty(&cno->ready);

	if (!ready)
		dapl_list_remove(&evd->cno_link);
	else if (!dapl_list_linked(&evd->cno_link))
		dapl_list_append(&cno->ready, &evd->cno_link);

	if (cno->fd < 0 || was_empty == dapl_list_empty(&cno->ready))
		return;
	if (was_empty)
		dapl_eventfd_set(cno->fd);
	else
		dapl_eventfd_clear(cno->fd);
}

bool dapl_cno_update(struct dapl_evd *evd, bool taken)
{
	struct dapl_cno *cno = evd->cno;
	bool ready = evd->enabled && !evd->dead && !evd->has_waiter && dapl_evd_ready(evd, 1);
	bool arrived = evd->count + evd->stats.taken != evd->cno_seen;

	evd->cno_seen = evd->count + evd->stats.taken;

	dapl_lock(&cno->lock);
	/* A poll that found nothing new is no trigger. */
	bool fresh = ready && (!dapl_list_linked(&evd->cno_link) || (arrived && !taken));
	bool was_triggered = cno->triggered;

	set_ready(cno, evd, ready);
	dapl_poke(&cno->triggered,
		  !dapl_list_empty(&cno->ready) && (was_triggered || fresh || taken));
	if (fresh) {
		cno->last = evd;
		if (cno->agent.proxy_agent_func)
			dapl_defer(cno->obj.ia, &cno->agent_task, run_agent);
	}
	bool wake = cno->triggered && !was_triggered && cno->sleepers;
	if (wake)
		cno->futex++;
	dapl_unlock(&cno->lock);
	return wake;
}

void dapl_cno_wake(struct dapl_cno *cno)
{
	syscall(SYS_futex, &cno->futex, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void dismiss_waiters(struct dapl_cno *cno)
{
	dapl_lock(&cno->lock);
	cno->dismissals++;
	cno->futex++;
	dapl_unlock(&cno->lock);
	dapl_cno_wake(cno);
}

static void set_subscribed(struct dapl_cno *cno, bool subscribed)
{
	if (cno->channel && subscribed != cno->subscribed) {
		cno->subscribed = subscribed;
		dapl_channel_subscribe(cno->channel, subscribed ? 1 : -1);
	}
}

void dapl_cno_attach(struct dapl_evd *evd, struct dapl_cno *cno)
{
	struct dapl_cno *old = evd->cno;

	dapl_ia_assert_locked(evd->obj.ia);
	if (cno == old)
		return;

	dapl_evd_lock(evd);
	if (old) {
		dapl_lock(&old->lock);
		set_ready(old, evd, false);
		old->triggered = old->triggered && !dapl_list_empty(&old->ready);
		if (old->last == evd)
			old->last = NULL;
		dapl_unlock(&old->lock);
	}
	evd->cno = cno;
	evd->watched = cno || evd->has_waiter;
	dapl_evd_unlock(evd);

	if (cno)
		cno->evds++;
	if (old && !--old->evds)
		dismiss_waiters(old);
	if (old && !old->evds)
		set_subscribed(old, false);
	if (evd->channel && !evd->channel->ops->poll) {
		dapl_channel_subscribe(evd->channel, !!cno - !!old);
	} else if (evd->channel && cno) {
		cno->channel = evd->channel;
		set_subscribed(cno, cno->prompt);
		/* A waiter that is asleep already does not depend on the channel yet. */
		cno->futex++;
		dapl_cno_wake(cno);
	}
}

/* The EVD goes to the back, so that each gets its turn. */
static struct dapl_evd *consume_trigger(struct dapl_cno *cno)
{
	struct dapl_list *link = dapl_list_pop(&cno->ready);

	dapl_assert_locked(&cno->lock);
	dapl_list_append(&cno->ready, link);
	dapl_poke(&cno->triggered, false);
	return container_of(link, struct dapl_evd, cno_link);
}

static void remove_waiter(struct dapl_cno *cno)
{
	dapl_assert_locked(&cno->lock);
	cno->waiters--;
	if (pthread_equal(cno->waiter, pthread_self()))
		cno->waiter = 0;
}

/* One thread's sleep. */
struct cno_sleep {
	struct dapl_cno *cno;
	struct dapl_channel *channel; /* on which it depends, or NULL */
};

/* Returns with the CNO locked. */
static void end_sleep(const struct cno_sleep *sleep)
{
	if (sleep->channel)
		sleep->channel->dependants--;
	dapl_lock(&sleep->cno->lock);
	sleep->cno->sleepers--;
}

static void on_cancel(void *argument)
{
	const struct cno_sleep *sleep = argument;

	end_sleep(sleep);
	remove_waiter(sleep->cno);
	dapl_unlock(&sleep->cno->lock);
}

/*
 * Unlocks the CNO for one sleep, and returns 0 or an errno. A futex is no cancellation point, so
 * this makes it one as libc would.
 */
static int sleep_on(struct dapl_cno *cno, struct timespec deadline)
{
	unsigned seen = cno->futex;
	struct cno_sleep sleep = { cno, cno->channel };
	volatile int error = 0;

	cno->sleepers++;
	dapl_unlock(&cno->lock);
	if (sleep.channel)
		dapl_channel_depend(sleep.channel, true);

	pthread_cleanup_push(on_cancel, &sleep);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	if (syscall(SYS_futex, &cno->futex, FUTEX_WAIT_BITSET_PRIVATE, seen, &deadline, NULL,
		    FUTEX_BITSET_MATCH_ANY))
		error = errno;
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	pthread_cleanup_pop(0);
	end_sleep(&sleep);
	return error;
}

/* Unlocks the CNO to poll, until nothing has moved for about as long as a wake-up costs. */
static void spin(struct dapl_cno *cno, int64_t deadline)
{
	struct dapl_channel *channel = cno->channel;
	unsigned seen = cno->futex;
	int64_t until = 0;

	if (!channel || cno->closing)
		return;
	dapl_unlock(&cno->lock);
	for (unsigned polls = 1; !cno->triggered && cno->futex == seen; polls++) {
		if (channel->ops->poll(channel))
			until = 0;
		if (polls % DAPL_POLLS_PER_CLOCK_READ || cno->triggered)
			continue;

		int64_t now = dapl_now();

		until = until ?: DAPL_MIN(now + cno->obj.ia->spin, deadline);
		if (now >= until)
			break;
	}
	dapl_lock(&cno->lock);
}

DAT_RETURN dapl_cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *out)
{
	struct dapl_cno *cno = cno_from(handle);
	DAT_RETURN ret = DAT_SUCCESS;
	int cancel_type;

	if (!cno)
		return DAPL_BAD_HANDLE(CNO);
	if (!out)
		return DAPL_BAD_ARG(3);

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &cancel_type);
	if (!timeout)
		dapl_catch_up(cno->obj.ia, NULL);

	dapl_lock(&cno->lock);
	unsigned dismissals = cno->dismissals;
	cno->waiters++;
	cno->waiter = pthread_self();
	/* An endless wait has a deadline too, or the kernel would restart it after a signal. */
	int64_t deadline = timeout && !cno->triggered ? dapl_deadline(timeout) : 0;
	if (deadline)
		spin(cno, deadline);
	while (!cno->triggered && !cno->closing && cno->dismissals == dismissals &&
	       ret == DAT_SUCCESS) {
		int error = timeout ? sleep_on(cno, dapl_timespec(deadline)) : ETIMEDOUT;

		if (error && error != EAGAIN)
			ret = error == EINTR ? DAT_ERROR(DAT_INTERRUPTED_CALL, DAT_NO_SUBTYPE)
					     : DAT_QUEUE_EMPTY;
	}
	*out = cno->triggered && !cno->closing ? consume_trigger(cno) : NULL;
	remove_waiter(cno);
	dapl_unlock(&cno->lock);

	pthread_setcanceltype(cancel_type, NULL);
	return *out ? DAT_SUCCESS : ret;
}

static bool has_waiters(struct dapl_cno *cno)
{
	dapl_lock(&cno->lock);
	bool present = cno->waiters;
	dapl_unlock(&cno->lock);
	return present;
}

bool dapl_cno_waiter_is_current_thread(struct dapl_cno *cno)
{
	dapl_lock(&cno->lock);
	bool caller = cno->waiters && pthread_equal(cno->waiter, pthread_self());
	dapl_unlock(&cno->lock);
	return caller;
}

void dapl_cno_abort(struct dapl_cno *cno)
{
	dapl_lock(&cno->lock);
	cno->closing = true;
	dapl_unlock(&cno->lock);

	dismiss_waiters(cno);
	for (unsigned rounds = 0; has_waiters(cno);)
		dapl_backoff(&rounds);
	call_agent(cno);
}

struct dapl_cno *dapl_cno_next_open(struct dapl_ia *ia)
{
	dapl_list_for_each(link, &ia->objects[DAT_HANDLE_TYPE_CNO]) {
		struct dapl_cno *cno = container_of(link, struct dapl_cno, obj.link);

		if (!cno->closing)
			return cno;
	}
	return NULL;
}

static DAT_RETURN create(DAT_IA_HANDLE ia_handle, DAT_OS_WAIT_PROXY_AGENT agent, DAT_FD *fd,
			 DAT_CNO_HANDLE *out)
{
	struct dapl_ia *ia = dapl_ia_from(ia_handle);

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (!out)
		return DAPL_BAD_ARG(3);

	struct dapl_cno *cno = dapl_object_new(ia, DAT_HANDLE_TYPE_CNO, sizeof(*cno));

	if (!cno)
		return DAPL_NO_MEMORY;
	dapl_list_init(&cno->ready);
	cno->agent = agent;
	cno->prompt = fd || agent.proxy_agent_func;
	cno->fd = fd ? dapl_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) : -1;
	if (fd && cno->fd < 0) {
		DAT_RETURN ret = dapl_errno_status(errno, "eventfd", DAT_RESOURCE_MEMORY);

		dapl_object_free(&cno->obj);
		return ret;
	}
	if (fd)
		*fd = cno->fd;

	dapl_ia_lock(ia);
	*out = dapl_object_publish(&cno->obj);
	dapl_ia_unlock(ia);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *out)
{
	return create(ia, agent, NULL, out);
}

DAT_RETURN dapl_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD *fd, DAT_CNO_HANDLE *out)
{
	if (dapl_ia_from(ia) && !fd)
		return DAPL_BAD_ARG(2);
	return create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, fd, out);
}

void dapl_cno_destroy(struct dapl_cno *cno)
{
	dapl_task_cancel(cno->obj.ia, &cno->agent_task);
	if (cno->fd >= 0)
		close(cno->fd);
	dapl_object_free(&cno->obj);
}

DAT_RETURN dapl_cno_free(DAT_CNO_HANDLE handle)
{
	struct dapl_cno *cno = cno_from(handle);

	if (!cno)
		return DAPL_BAD_HANDLE(CNO);

	struct dapl_ia *ia = cno->obj.ia;

	dapl_ia_lock(ia);
	bool in_use = cno->evds || has_waiters(cno);
	if (!in_use)
		dapl_cno_destroy(cno);
	dapl_ia_unlock(ia);
	return in_use ? DAPL_BAD_STATE(CNO_IN_USE) : DAT_SUCCESS;
}

DAT_RETURN dapl_cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent)
{
	struct dapl_cno *cno = cno_from(handle);

	if (!cno)
		return DAPL_BAD_HANDLE(CNO);
	dapl_lock(&cno->lock);
	cno->agent = agent;
	dapl_unlock(&cno->lock);
	if (agent.proxy_agent_func && !cno->prompt) {
		dapl_ia_lock(cno->obj.ia);
		cno->prompt = true;
		set_subscribed(cno, cno->evds);
		dapl_ia_unlock(cno->obj.ia);
	}
	return DAT_SUCCESS;
}

DAT_RETURN dapl_cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param)
{
	const unsigned all = DAT_CNO_FIELD_ALL | DAT_CNO_FIELD_PROXY;
	struct dapl_cno *cno = cno_from(handle);

	if (!cno)
		return DAPL_BAD_HANDLE(CNO);
	if (!param || mask & ~all)
		return dapl_unusable_query(mask, all);

	*param = (DAT_CNO_PARAM){ .ia_handle = dapl_ia_handle(cno->obj.ia) };
	dapl_lock(&cno->lock);
	if (cno->fd >= 0) {
		param->proxy_type = DAT_PROXY_TYPE_FD;
		param->proxy.fd = cno->fd;
	} else if (cno->agent.proxy_agent_func) {
		param->proxy_type = DAT_PROXY_TYPE_AGENT;
		param->proxy.agent = cno->agent;
	}
	dapl_unlock(&cno->lock);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE *out)
{
	struct dapl_cno *cno = cno_from(handle);

	if (!cno)
		return DAPL_BAD_HANDLE(CNO);
	if (!out)
		return DAPL_BAD_ARG(2);
	dapl_catch_up(cno->obj.ia, NULL);
	dapl_lock(&cno->lock);
	*out = cno->last;
	dapl_unlock(&cno->lock);
	return DAT_SUCCESS;
}
