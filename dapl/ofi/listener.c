/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Service points. Any caller that gives our magic is connected at once, and the DAT handshake then
 * runs over the link. Each listener has its own event queue, which sets its callers apart.
 */
#include "base/log.h"
#include "ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

enum {
	FIRST_FREE_PORT = 1024,
	SWEEPS = 4, /* in DAPL_HELLO_TIMEOUT_MS */
};

struct ofi_listener {
	struct ofi_events events;
	struct fid_pep *pep;
	struct ofi_lobby lobby;
	struct dapl_timer sweep;
	bool sweeping;
};

/* Port 0 cannot be asked for, and those just above it need privilege. */
uint16_t ofi_port(DAT_CONN_QUAL qualifier)
{
	return dapl_qualifier_port(qualifier < FIRST_FREE_PORT ? qualifier + UINT16_MAX + 1
							       : qualifier);
}

static void take_caller(struct ofi_listener *listener, struct fi_info *info)
{
	struct ofi_ia *ia = listener->events.ia;
	struct ofi_link *link = NULL;
	union dapl_address caller;

	if (!info->dest_addr || !dapl_address_copy(&caller, info->dest_addr) ||
	    ofi_link_new(ia, info, &link))
		return;
	link->state = OFI_GREETING;
	ofi_link_limit(link, ia->core->settings.hello_timeout_ms);
	if (fi_accept(link->fid, NULL, 0) == 0)
		link->socket = ofi_socket_adopt(ia->events.watch.fd, listener->lobby.newest,
						&caller, true);
	/* A socket that was not found still has the lobby's options. */
	if (link->socket < 0)
		ofi_link_end(link, DAPL_CM_BROKEN);
}

void ofi_listener_request(struct ofi_listener *listener, const struct fi_eq_cm_entry *entry,
			  size_t size)
{
	if (size == OFI_MAGIC_SIZE && memcmp(entry->data, OFI_MAGIC, size) == 0)
		take_caller(listener, entry->info);
	else
		dapl_log(DAPL_LOG_CM, "refused a caller of another protocol or version");
	if (entry->info->handle)
		fi_reject(listener->pep, entry->info->handle, NULL, 0);
	listener->events.ia->library->freeinfo(entry->info);
}

static void on_sweep(struct dapl_timer *timer)
{
	struct ofi_listener *listener = container_of(timer, struct ofi_listener, sweep);

	listener->sweeping = false;
	ofi_lobby_check(&listener->lobby, listener->events.ia->core->settings.hello_timeout_ms);
	ofi_listener_check(listener);
}

void ofi_listener_check(struct ofi_listener *listener)
{
	struct dapl_ia *ia = listener->events.ia->core;
	int64_t limit = ia->settings.hello_timeout_ms;

	/* A caller that is old only because we were slow to accept it is about to be heard. */
	if (!ofi_lobby_check(&listener->lobby, INT64_MAX) || listener->sweeping)
		return;
	listener->sweeping = true;
	dapl_timer_set(ia, &listener->sweep, dapl_now() + limit * DAPL_MS / SWEEPS, on_sweep);
}

static int start(struct ofi_listener *listener, DAT_CONN_QUAL qualifier)
{
	struct ofi_ia *ia = listener->events.ia;
	union dapl_address address = ia->core->address;
	struct fi_info info = *ia->info;

	dapl_address_set_port(&address, ofi_port(qualifier));
	info.src_addr = &address;
	info.next = NULL;

	ofi_enter(ia);
	errno = 0;
	int error = ofi_cause(fi_passive_ep(ia->fabric, &info, &listener->pep, NULL));
	if (!error)
		error = fi_pep_bind(listener->pep, &listener->events.eq->fid, 0);
	if (!error)
		error = fi_listen(listener->pep);
	ofi_leave(ia);

	if (error || ofi_lobby_open(&listener->lobby, listener->events.watch.fd))
		return error;
	error = errno ? -errno : -ENODEV;
	if (error == -ENOENT)
		dapl_warn_once("the ofi provider needs /proc in order to listen");
	return error;
}

/* libfabric forgets the callers of a listener that closes, so it has to see them go first. */
static void dismiss_callers(struct ofi_listener *listener)
{
	shutdown(listener->lobby.fd, SHUT_RDWR);
	for (unsigned rounds = ofi_lobby_check(&listener->lobby, 0) + 1; rounds; rounds--) {
		while (ofi_events_take(&listener->events))
			continue;
		if (!ofi_lobby_check(&listener->lobby, 0))
			break;
	}
	ofi_lobby_close(&listener->lobby);
}

static void destroy(struct ofi_listener *listener)
{
	struct ofi_ia *ia = listener->events.ia;

	ofi_enter(ia);
	if (listener->lobby.members)
		dismiss_callers(listener);
	if (listener->pep)
		fi_close(&listener->pep->fid);
	ofi_leave(ia);
	dapl_timer_cancel(ia->core, &listener->sweep);
	ofi_events_close(&listener->events);
	free(listener);
}

DAT_RETURN ofi_listen(struct dapl_sp *sp)
{
	struct ofi_listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return DAPL_NO_MEMORY;
	listener->events.listener = listener;

	int error = ofi_events_open(&listener->events, ofi_ia(sp->obj.ia));

	if (!error)
		error = start(listener, sp->qualifier);
	if (!error) {
		sp->cm = listener;
		return DAT_SUCCESS;
	}
	destroy(listener);
	return error == -FI_EADDRINUSE
		       ? DAT_CONN_QUAL_IN_USE
		       : dapl_errno_status(-error, "fi_listen", DAT_RESOURCE_DEVICE);
}

void ofi_unlisten(struct dapl_sp *sp)
{
	destroy(sp->cm);
}
