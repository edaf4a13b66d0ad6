/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an adapter. */
#include "common/api/api.h"
#include "common/queue/cno.h"

#include <unistd.h>

#define BAD_SETTING DAT_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE)

static void free_adapter(struct dapl_ia *ia)
{
	pthread_mutex_destroy(&ia->mutex);
	pthread_mutex_destroy(&ia->turnstile);
	dapl_object_free(&ia->obj);
}

/* Unlike an absent device, this is not routine, and the return code does not suggest the cause. */
static void explain_denial(const struct dapl_ia *ia, DAT_RETURN ret)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	const char *call = dapl_take_denial();

	if ((ret == DAPL_OPEN_NO_PERMISSION || ret == DAPL_UNSUPPORTED) &&
	    !atomic_flag_test_and_set(&said))
		dapl_warn(ia, "cannot open: %s %s",
			  ret == DAPL_UNSUPPORTED ? "the kernel lacks, or a sandbox denies,"
						  : "a sandbox, a limit or a file's mode denies",
			  call ? call : "a system call that it needs");
}

/* Returns with the IA locked. */
static DAT_RETURN open_adapter(const char *name, bool query_only, struct dapl_ia **out)
{
	const struct dapl_entry *entry = dapl_entry_find(name);
	struct dapl_settings settings;

	if (!entry)
		return DAT_ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	if (!dapl_settings_read(dapl_setting_table, dapl_cm.name, &settings))
		return BAD_SETTING;
	dapl_log_configure(settings.log_mask | settings.log_mask_extra, settings.log_to);
	dapl_take_denial(); /* an earlier one is not this open's */

	struct dapl_ia *ia =
		dapl_object_new(NULL, DAT_HANDLE_TYPE_IA, sizeof(*ia) + dapl_transport.ia_size);

	if (!ia)
		return DAPL_NO_MEMORY;
	ia->entry = entry;
	ia->settings = settings;
	ia->query_only = query_only;
	/* On one CPU, spinning only delays whoever would end the wait. */
	ia->spin = sysconf(_SC_NPROCESSORS_ONLN) > 1 ? settings.wait_spin_us * DAPL_US : 0;
	pthread_mutex_init(&ia->mutex, NULL);
	pthread_mutex_init(&ia->turnstile, NULL);
	for (int kind = 0; kind < DAPL_KINDS; kind++)
		dapl_list_init(&ia->objects[kind]);
	dapl_list_init(&ia->pending);
	dapl_list_init(&ia->silent);
	dapl_list_init(&ia->delayed_disconnects);
	dapl_list_init(&ia->windows);
	dapl_ia_preset_attrs(ia);

	void *own_settings = ia->xport + dapl_transport.settings_offset;
	DAT_RETURN ret = dapl_settings_read(dapl_transport.settings, dapl_cm.name, own_settings)
				 ? dapl_service_init(ia)
				 : BAD_SETTING;

	if (ret == DAT_SUCCESS) {
		unsigned placeholders = dapl_placeholders_open();

		dapl_ia_lock(ia);
		ret = dapl_cm.open(ia, entry->params);
		dapl_placeholders_close(placeholders);
		if (ret == DAT_SUCCESS) {
			dapl_ia_finish_attrs(ia);
			*out = ia;
			return DAT_SUCCESS;
		}
		dapl_ia_unlock(ia);
		dapl_service_fini(ia);
	}
	dapl_log(DAPL_LOG_UTIL, "%s: cannot open \"%s\": status %#x", name, entry->params, ret);
	explain_denial(ia, ret);
	free_adapter(ia);
	return ret;
}

#define DESTROY_ALL(ia, kind, destroy)                                                             \
	for (void *object; (object = dapl_object_first(ia, DAT_HANDLE_TYPE_##kind));)              \
	destroy(object)

/* Users go before what they use. */
static void destroy_objects(struct dapl_ia *ia)
{
	DESTROY_ALL(ia, RMR, dapl_rmr_destroy);
	DESTROY_ALL(ia, RSP, dapl_sp_destroy);
	DESTROY_ALL(ia, PSP, dapl_sp_destroy);
	DESTROY_ALL(ia, CSP, dapl_sp_destroy);
	DESTROY_ALL(ia, CR, dapl_cr_destroy);
	DESTROY_ALL(ia, EP, dapl_ep_destroy);
	DESTROY_ALL(ia, LMR, dapl_lmr_destroy);
	DESTROY_ALL(ia, SRQ, dapl_srq_destroy);
	DESTROY_ALL(ia, PZ, dapl_pz_destroy);
	dapl_evd_put(ia->async_evd);
	ia->async_evd = NULL;
	DESTROY_ALL(ia, EVD, dapl_evd_destroy);
	DESTROY_ALL(ia, CNO, dapl_cno_destroy);
}

static void close_adapter(struct dapl_ia *ia)
{
	dapl_ia_assert_locked(ia);
	dapl_fork_unguard(ia);
	dapl_object_retire(&ia->obj);
	dapl_service_stop(ia);
	if (!ia->query_only)
		dapl_catch_up(ia, NULL);

	for (struct dapl_evd *evd = NULL; (evd = dapl_ia_next_evd(ia, evd));)
		dapl_evd_abort_waiter(evd);
	/* An agent may free other CNOs, so each search starts afresh. */
	for (struct dapl_cno *cno; (cno = dapl_cno_next_open(ia));)
		dapl_cno_abort(cno);
	dapl_status_close(ia);
	destroy_objects(ia);
	dapl_counters_log(&ia->obj);

	dapl_cm.close(ia);
	dapl_ia_unlock(ia);
	dapl_service_fini(ia);
	free_adapter(ia);
	dapl_log_summarise();
}

DAT_RETURN dapl_ia_open(char *name, DAT_COUNT async_length, DAT_EVD_HANDLE *async_evd,
			DAT_IA_HANDLE *out)
{
	if (!async_evd)
		return DAPL_BAD_ARG(3);
	if (!*async_evd && async_length < 1)
		return DAPL_BAD_ARG(2);

	struct dapl_evd *evd = dapl_evd_from(*async_evd);
	struct dapl_ia *ia = NULL;

	if (*async_evd && *async_evd != DAT_EVD_ASYNC_EXISTS &&
	    !(evd && evd->flags & DAT_EVD_ASYNC_FLAG))
		return DAPL_BAD_HANDLE(EVD_ASYNC);

	DAT_RETURN ret = open_adapter(name, false, &ia);

	if (ret != DAT_SUCCESS)
		return ret;
	ia->owns_async_evd = !*async_evd;
	if (ia->owns_async_evd)
		ret = dapl_evd_new(ia, async_length, DAT_EVD_ASYNC_FLAG, &evd);
	ia->async_evd = dapl_evd_get(evd);
	if (ret == DAT_SUCCESS)
		ret = dapl_service_start(ia);
	if (ret != DAT_SUCCESS) {
		explain_denial(ia, ret);
		close_adapter(ia);
		return ret;
	}

	dapl_status_open(ia);
	dapl_log(DAPL_LOG_VERSION, "%s: dapl-ng %s, provider %s, on \"%s\"", name, PACKAGE_VERSION,
		 dapl_cm.name, ia->entry->params);
	if (evd)
		*async_evd = evd;
	*out = dapl_object_publish(&ia->obj);
	dapl_ia_unlock(ia);
	dapl_fork_guard(ia);
	return DAT_SUCCESS;
}

/* Unanswered requests do not count: they come whether or not the consumer wants them. */
static bool in_use(struct dapl_ia *ia)
{
	for (int kind = 0; kind < DAPL_KINDS; kind++) {
		struct dapl_object *first = dapl_object_first(ia, kind);

		if (!first || kind == DAT_HANDLE_TYPE_CR)
			continue;
		if (!ia->owns_async_evd || first != &ia->async_evd->obj ||
		    first->link.next != &ia->objects[kind])
			return true;
	}
	return false;
}

/* A close waits for the service thread and for every waiter, so none of them can make it. */
static bool would_wait_for_itself(struct dapl_ia *ia)
{
	dapl_list_for_each(link, &ia->objects[DAT_HANDLE_TYPE_EVD])
		if (dapl_evd_waiter_is_current_thread(
			    container_of(link, struct dapl_evd, obj.link)))
			return true;
	dapl_list_for_each(link, &ia->objects[DAT_HANDLE_TYPE_CNO])
		if (dapl_cno_waiter_is_current_thread(
			    container_of(link, struct dapl_cno, obj.link)))
			return true;
	return dapl_service_is_current_thread(ia);
}

DAT_RETURN dapl_ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	struct dapl_ia *ia = dapl_ia_from(handle);

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return DAPL_BAD_ARG(2);

	dapl_ia_lock(ia);
	if (would_wait_for_itself(ia) || (flags == DAT_CLOSE_GRACEFUL_FLAG && in_use(ia))) {
		dapl_ia_unlock(ia);
		return DAPL_BAD_STATE(IA_IN_USE);
	}
	close_adapter(ia);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ia_open_query(const char *name, DAT_IA_HANDLE *out)
{
	struct dapl_ia *ia = NULL;
	DAT_RETURN ret = open_adapter(name, true, &ia);

	if (ret == DAT_SUCCESS) {
		*out = dapl_object_publish(&ia->obj);
		dapl_ia_unlock(ia);
		dapl_fork_guard(ia);
	}
	return ret;
}

DAT_RETURN dapl_ia_close_query(DAT_IA_HANDLE handle)
{
	struct dapl_ia *ia = dapl_object_from(handle, DAT_HANDLE_TYPE_IA);

	if (!ia || !ia->query_only)
		return DAPL_BAD_HANDLE(IA);
	dapl_ia_lock(ia);
	close_adapter(ia);
	return DAT_SUCCESS;
}

/* No provider has more than one path, so no two adapters back each other up. */
DAT_RETURN dapl_ia_ha_related(DAT_IA_HANDLE handle, char *other, DAT_BOOLEAN *related)
{
	if (!dapl_object_from(handle, DAT_HANDLE_TYPE_IA))
		return DAPL_BAD_HANDLE(IA);
	if (!other)
		return DAPL_BAD_ARG(2);
	if (!related)
		return DAPL_BAD_ARG(3);
	*related = DAT_FALSE;
	return DAT_SUCCESS;
}
