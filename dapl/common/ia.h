/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An open interface adapter. Its mutex guards every control path: the states of endpoints, service
 * points and connections, the service thread's callbacks, and the making and freeing of all objects
 * but zones and regions. Posting and polling never take it.
 */
#ifndef DAPL_IA_H
#define DAPL_IA_H

#include "base/address.h"
#include "base/settings.h"
#include "common/object/object.h"
#include "common/service.h"

#include <dat2/dat_ib_extensions.h>

/* A dat.conf entry that the registry has given this library. */
struct dapl_entry {
	DAT_PROVIDER table;
	DAT_PROVIDER_INFO info;
	struct dapl_list link;
	char params[];
};

/* What the transport says of its device, beyond DAT_IA_ATTR. */
struct dapl_port {
	uint8_t guid[8];
	uint8_t gid[16];
	unsigned number;
	const char *state; /* as DAT_IB_PORT_STATUS spells it */
	uint32_t mtu;      /* also the largest datagram */
	DAT_COUNT max_private_data;
	bool atomics, immediate, datagrams;
	bool read_sink_needs_remote_write;
	bool flushes_on_close; /* of the peer's, before the connection manager can report that */
	bool pz_windows, ep_windows; /* dat_rmr_create(), dat_rmr_create_for_ep() */
};

#define DAPL_MAX_EVD_LENGTH (1 << 20)
#define DAPL_MAX_SEGMENTS 32

struct dapl_named_attrs {
	DAT_NAMED_ATTR list[20];
	DAT_COUNT count;
	char text[512];
	size_t used;
};

struct dapl_ia {
	struct dapl_object obj;
	const struct dapl_entry *entry;
	pthread_mutex_t mutex;
	pthread_mutex_t turnstile; /* held by the thread that is next */
	int cancel_state;          /* of the thread that holds the mutex */
	struct dapl_service service;
	struct dapl_settings settings;
	bool query_only;
	int64_t spin; /* how long a wait polls before it sleeps */

	void *cm;               /* the connection manager's */
	struct dapl_keys *keys; /* a software transport's; see keys.h */
	union dapl_address address;
	struct dapl_port port;
	DAT_IA_ATTR attr;
	struct dapl_named_attrs named;

	struct dapl_list objects[DAPL_KINDS];
	struct dapl_evd *async_evd; /* NULL if the consumer declined one */
	bool owns_async_evd;

	unsigned accepting; /* reliable accepts that await the peer's last word */
	struct dapl_list held_disconnects;

	struct dapl_lock windows_lock;
	struct dapl_list windows; /* the RMRs that are bound */

	_Atomic(uint64_t) counters[DCNT_IA_ALL_COUNTERS];
	uint64_t counters_zero[DCNT_IA_ALL_COUNTERS];
	DAPL_TRANSPORT_STATE;
};

static inline struct dapl_ia *dapl_ia_from(DAT_HANDLE handle)
{
	struct dapl_ia *ia = dapl_object_from(handle, DAT_HANDLE_TYPE_IA);

	return ia && !ia->query_only ? ia : NULL;
}

/* A thread cannot be cancelled while it holds the lock. */
static inline void dapl_ia_lock(struct dapl_ia *ia)
{
	/*
	 * A mutex alone goes back to the thread that has just dropped it. In a storm the service
	 * thread would keep out the accepts, for want of which the requests are repeated.
	 */
	pthread_mutex_lock(&ia->turnstile);
	pthread_mutex_lock(&ia->mutex);
	pthread_mutex_unlock(&ia->turnstile);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &ia->cancel_state);
}

static inline void dapl_ia_unlock(struct dapl_ia *ia)
{
	int state = ia->cancel_state;

	pthread_mutex_unlock(&ia->mutex);
	pthread_setcancelstate(state, NULL);
}

static inline void dapl_count(struct dapl_ia *ia, DAT_IA_COUNTERS counter)
{
	atomic_fetch_add_explicit(&ia->counters[counter], 1, memory_order_relaxed);
}

/* The handle by which the consumer knows this IA. */
DAT_IA_HANDLE dapl_ia_handle(struct dapl_ia *ia);

/* These three need the IA locked. */
void dapl_ia_async_event(struct dapl_ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle,
			 DAT_COUNT reason);
/* The device is gone: reports that, and breaks every connection. */
void dapl_ia_fail(struct dapl_ia *ia);
/* Collects the completions of every EVD. */
void dapl_ia_poll(struct dapl_ia *ia);

/* ia_query.c: what the transport's open starts from, and what follows from its answers. */
void dapl_ia_preset_attrs(struct dapl_ia *ia);
void dapl_ia_finish_attrs(struct dapl_ia *ia);

/* provider.c */
const struct dapl_entry *dapl_entry_find(const char *name);

/* An open for dat_ia_query() alone. */
DAT_RETURN dapl_ia_open_query(const char *name, DAT_IA_HANDLE *out);
DAT_RETURN dapl_ia_close_query(DAT_IA_HANDLE handle);

#endif
