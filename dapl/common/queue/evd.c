/* SPDX-License-Identifier: BSD-2-Clause */
/* Making, changing and freeing EVDs. */
#include "common/queue/cno.h"

#include <errno.h>
#include <unistd.h>

#define KNOWN_FLAGS (DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_IB_EVD_EXTENSION_FLAG)
#define COMPLETION_FLAGS (DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG)
#define TOO_LONG DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD)

struct dapl_evd *dapl_evd_get(struct dapl_evd *evd)
{
	if (evd)
		evd->references++;
	return evd;
}

void dapl_evd_put(struct dapl_evd *evd)
{
	if (!evd || --evd->references)
		return;
	for (unsigned rounds = 0; evd->wakers;)
		dapl_backoff(&rounds);
	if (evd->wake_fd >= 0)
		close(evd->wake_fd);
	dapl_evd_free_storage(evd);
	dapl_object_free(&evd->obj);
}

/* Storage for an EVD's length is allocated up front, so that no event within it can be lost. */
static DAT_RETURN reserve_for(struct dapl_evd *evd, DAT_COUNT length)
{
	if (!(evd->flags & ~COMPLETION_FLAGS) || dapl_evd_reserve(evd, length))
		return DAT_SUCCESS;
	return dapl_errno_status(ENOMEM, "making an EVD", DAT_RESOURCE_MEMORY);
}

DAT_RETURN dapl_evd_new(struct dapl_ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags,
			struct dapl_evd **out)
{
	dapl_ia_assert_locked(ia);
	if (length > ia->attr.max_evd_qlen)
		return TOO_LONG;

	struct dapl_evd *evd =
		dapl_object_new(ia, DAT_HANDLE_TYPE_EVD, sizeof(*evd) + dapl_transport.evd_size);

	if (!evd)
		return DAPL_NO_MEMORY;
	evd->tail = &evd->head;
	evd->length = length;
	evd->flags = flags;
	evd->enabled = true;
	evd->waitable = true;
	evd->references = 1;
	evd->wake_fd = -1;
	evd->yield.skip_mask = DAPL_YIELD_INTERVAL - 1;

	DAT_RETURN ret = reserve_for(evd, length);

	if (ret == DAT_SUCCESS && flags & COMPLETION_FLAGS)
		ret = dapl_transport.evd_init(evd);
	if (ret != DAT_SUCCESS) {
		dapl_evd_put(evd);
		return ret;
	}
	*out = dapl_object_publish(&evd->obj);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_evd_create(DAT_IA_HANDLE ia_handle, DAT_COUNT length, DAT_CNO_HANDLE cno_handle,
			   DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *out)
{
	struct dapl_ia *ia = dapl_ia_from(ia_handle);
	struct dapl_cno *cno = dapl_object_of(ia, cno_handle, DAT_HANDLE_TYPE_CNO);
	struct dapl_evd *evd = NULL;

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (length < 1)
		return DAPL_BAD_ARG(2);
	if (cno_handle && !cno)
		return DAPL_BAD_HANDLE(CNO);
	if (!flags || flags & ~KNOWN_FLAGS)
		return DAPL_BAD_ARG(4);
	if (!out)
		return DAPL_BAD_ARG(5);

	dapl_ia_lock(ia);
	DAT_RETURN ret = dapl_evd_new(ia, length, flags, &evd);
	if (ret == DAT_SUCCESS) {
		dapl_cno_attach(evd, cno);
		*out = evd;
	}
	dapl_ia_unlock(ia);
	return ret;
}

void dapl_evd_destroy(struct dapl_evd *evd)
{
	dapl_counters_log(&evd->obj);
	dapl_object_retire(&evd->obj);
	dapl_evd_abort_waiter(evd);
	dapl_cno_attach(evd, NULL);
	if (evd->channel && dapl_transport.evd_fini)
		dapl_transport.evd_fini(evd);
	dapl_evd_put(evd);
}

DAT_RETURN dapl_evd_free(DAT_EVD_HANDLE handle)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);

	struct dapl_ia *ia = evd->obj.ia;

	dapl_ia_lock(ia);
	bool in_use = evd->references > 1 || dapl_evd_waiter_is_current_thread(evd);
	if (!in_use)
		dapl_evd_destroy(evd);
	dapl_ia_unlock(ia);
	return in_use ? DAPL_BAD_STATE(EVD_IN_USE) : DAT_SUCCESS;
}

static unsigned mode_of(const struct dapl_evd *evd)
{
	if (evd->solicited_queues)
		return DAT_EVD_STATE_CONFIG_SOLICITED;
	if (evd->unsignalled_queues)
		return DAT_EVD_STATE_CONFIG_NOTIFY;
	/* An EVD gets its mode from the queues attached to it. */
	return evd->queues ? DAT_EVD_STATE_CONFIG_THRESHOLD : 0;
}

DAT_RETURN dapl_evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (!param || mask & ~DAT_EVD_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_EVD_FIELD_ALL);

	param->ia_handle = dapl_ia_handle(evd->obj.ia);
	param->evd_flags = evd->flags;
	dapl_lock(&evd->lock);
	param->evd_qlen = evd->length;
	param->cno_handle = evd->cno;
	param->evd_state = (evd->enabled ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED) |
			   (evd->waitable ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE) |
			   mode_of(evd);
	dapl_unlock(&evd->lock);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length)
{
	struct dapl_evd *evd = dapl_evd_from(handle);
	DAT_RETURN ret = DAT_SUCCESS;

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (length < 1)
		return DAPL_BAD_ARG(2);
	if (length > evd->obj.ia->attr.max_evd_qlen)
		return TOO_LONG;
	ret = reserve_for(evd, length);
	if (ret != DAT_SUCCESS)
		return ret;
	if (evd->channel)
		dapl_catch_up(evd->obj.ia, NULL);

	dapl_lock(&evd->lock);
	if (length < evd->length && evd->count > length)
		ret = DAPL_BAD_STATE(EVD_IN_USE);
	else if (evd->has_waiter && evd->threshold > length)
		ret = DAPL_BAD_STATE(EVD_WAITER);
	else
		evd->length = length;
	dapl_unlock(&evd->lock);
	return ret;
}

DAT_RETURN dapl_evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno_handle)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);

	struct dapl_ia *ia = evd->obj.ia;
	struct dapl_cno *cno = dapl_object_of(ia, cno_handle, DAT_HANDLE_TYPE_CNO);

	if (cno_handle && !cno)
		return DAPL_BAD_HANDLE(CNO);
	dapl_ia_lock(ia);
	dapl_cno_attach(evd, cno);
	dapl_ia_unlock(ia);
	return DAT_SUCCESS;
}

static DAT_RETURN set_switch(DAT_EVD_HANDLE handle, size_t offset, bool value)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	dapl_evd_lock(evd);
	*((bool *)evd + offset) = value;
	dapl_evd_unlock(evd);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_evd_enable(DAT_EVD_HANDLE handle)
{
	return set_switch(handle, offsetof(struct dapl_evd, enabled), true);
}

DAT_RETURN dapl_evd_disable(DAT_EVD_HANDLE handle)
{
	return set_switch(handle, offsetof(struct dapl_evd, enabled), false);
}

DAT_RETURN dapl_evd_set_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_switch(handle, offsetof(struct dapl_evd, waitable), false);
}

DAT_RETURN dapl_evd_clear_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_switch(handle, offsetof(struct dapl_evd, waitable), true);
}

void dapl_ia_poll(struct dapl_ia *ia)
{
	dapl_catch_up(ia, NULL);
	for (struct dapl_evd *evd = NULL; (evd = dapl_ia_next_evd(ia, evd));)
		if (evd->channel)
			xport_poll(evd);
}
