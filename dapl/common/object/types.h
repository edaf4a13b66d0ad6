/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The core's structures. Each begins with the fields that providers may use, which provider.h
 * describes. What follows the word "Private" is the core's alone, and test/core/seam.sh holds
 * providers to that.
 */
#ifndef DAPL_TYPES_H
#define DAPL_TYPES_H

#include "base/address.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/lock.h"
#include "common/object/settings.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_ng_extensions.h>
#include <dat2/dat_registry.h>

/* An object's kind is its DAT_HANDLE_TYPE, or this one: an address handle for datagrams. */
#define DAPL_KIND_AH DAT_HANDLE_TYPE_EXTENSION_BASE
#define DAPL_KINDS (DAPL_KIND_AH + 1)

#define DAPL_MAX_EVD_LENGTH (1 << 20)
#define DAPL_MAX_SEGMENTS 32
#define DAPL_MAX_PRIVATE_DATA 256

/* Declares, as a structure's last member, the room that the transport asked for. */
#define DAPL_XPORT _Alignas(16) unsigned char xport[]

struct dapl_node;
struct dapl_wqe;

/* What every handle points at. The registry and object.h rely on the order of the first two. */
struct dapl_object {
	/* Private, but for `ia` and `id`. */
	_Atomic(const DAT_PROVIDER *) provider;
	_Atomic(const char *) tag; /* &dapl_tags[kind] while the handle is valid */
	struct dapl_ia *ia;
	uint32_t id;
	DAT_HANDLE_TYPE kind;
	struct dapl_list link;
	DAT_CONTEXT context;
};

/* The service thread's three kinds of event. */
struct dapl_watch {
	int fd;
	void (*ready)(struct dapl_watch *watch, uint32_t events);
};

struct dapl_timer {
	/* Private. */
	struct dapl_heap_node node;
	void (*expired)(struct dapl_timer *timer);
};

struct dapl_task {
	/* Private. */
	struct dapl_list link;
	void (*run)(struct dapl_task *task);
};

struct dapl_service {
	/* Private. */
	pthread_t thread;
	bool running;
	int epoll_fd, task_fd, timer_fd;
	int spare_fd; /* only holds a place in the table; may be -1 */
	_Atomic(struct dapl_watch_table *) watches;
	struct dapl_heap timers;
	int64_t alarm; /* the time that timer_fd is set to */
	struct dapl_lock tasks_lock;
	struct dapl_list tasks;
};

/* A dat.conf entry that the registry has given this library. */
struct dapl_entry {
	/* Private. */
	DAT_PROVIDER table;
	DAT_PROVIDER_INFO info;
	struct dapl_list link;
	char params[];
};

struct dapl_port {
	uint8_t guid[8];
	uint8_t gid[16];
	unsigned number;
	const char *state;
	uint32_t mtu;
	DAT_COUNT max_private_data;
	bool atomics, immediate, datagrams;
	bool pz_windows, ep_windows;
	bool read_sink_needs_remote_write;
	bool flushes_on_close;
	bool rnr_retry, remote_errors;
};

struct dapl_named_attrs {
	/* Private. */
	DAT_NAMED_ATTR list[24];
	DAT_COUNT count;
	char text[512];
	size_t used;
};

/* The socket on which an adapter answers `datinfo --pid`, and the report that it is sending. */
struct dapl_status {
	/* Private. */
	struct dapl_watch listener, client;
	struct dapl_timer timer;
	char *text;
	size_t size, sent;
	int64_t cost; /* the time that it took to make */
};

/*
 * An open interface adapter. Its mutex guards every control path: the states of endpoints, service
 * points and connections, the service thread's callbacks, and the creation and destruction of all
 * objects but protection zones and regions. Posting and polling never take it.
 */
struct dapl_ia {
	struct dapl_object obj;
	struct dapl_settings settings;
	bool query_only;
	int64_t spin;
	void *cm;
	union dapl_address address;
	struct dapl_port port;
	DAT_IA_ATTR attr;

	/* Private. */
	const struct dapl_entry *entry;
	pthread_mutex_t mutex;
	pthread_mutex_t turnstile; /* held by the thread that is next in line for the mutex */
	_Atomic(pthread_t) owner;  /* of the mutex */
	struct dapl_cancel cancel; /* how the owner could be cancelled before it took the mutex */
	struct dapl_service service;
	struct dapl_named_attrs named;

	struct dapl_list open_link; /* in the process's list of open adapters */
	struct dapl_list objects[DAPL_KINDS];
	struct dapl_evd *async_evd; /* NULL if the consumer declined one */
	bool owns_async_evd;

	struct dapl_list pending; /* sockets whose connection request is still to come */
	struct dapl_list silent;  /* those of them that are the first to be dropped */
	unsigned pending_count;
	unsigned accepting; /* reliable endpoints in DAPL_EP_ACCEPTING */
	struct dapl_list delayed_disconnects;
	struct dapl_status status;

	struct dapl_lock windows_lock;
	struct dapl_list windows; /* the RMRs that are bound */

	_Atomic(uint64_t) counters[DCNT_IA_ALL_COUNTERS];
	uint64_t counters_zero[DCNT_IA_ALL_COUNTERS];
	DAPL_XPORT;
};

struct dapl_pz {
	struct dapl_object obj;

	/* Private. */
	atomic_int users;
	DAPL_XPORT;
};

struct dapl_range {
	uint64_t address;
	uint64_t length;
	uint32_t rights;
	bool zero_based;
};

struct dapl_lmr {
	struct dapl_object obj;
	struct dapl_pz *pz;
	struct dapl_range range;
	uint32_t local_key, remote_key;

	/* Private. */
	atomic_int windows; /* that are bound to it */
	DAT_MEM_TYPE type;
	DAT_REGION_DESCRIPTION description;
	char cookie[DAT_LMR_COOKIE_SIZE];
	DAPL_XPORT;
};

/* From `lmr` on, this describes the binding last posted, under ia->windows_lock. */
struct dapl_rmr {
	struct dapl_object obj;
	struct dapl_pz *pz;
	DAT_RMR_SCOPE scope;
	uint32_t key;

	/* Private. */
	struct dapl_lmr *lmr;
	struct dapl_list link;
	struct dapl_ep *ep; /* with DAT_RMR_SCOPE_EP */
	struct dapl_range range;
	uint32_t context;
	bool usable; /* the transport's rmr_init() has succeeded */
	DAPL_XPORT;
};

/* A completion channel; queue/channel.c explains these. */
enum dapl_channel_state {
	DAPL_CHANNEL_WATCHING,
	DAPL_CHANNEL_TICKING,
	DAPL_CHANNEL_PARKED,
};

struct dapl_channel {
	/* Private. */
	atomic_bool polled; /* by a consumer, since the service thread last looked */
	_Atomic(enum dapl_channel_state) state;
	atomic_int sleepers;    /* not 0 while the leader sleeps on the descriptor */
	atomic_int subscribers; /* users that need the service thread to be prompt */
	atomic_int dependants;  /* sleepers whom a polling consumer serves just as well */
	const struct dapl_channel_ops *ops;
	struct dapl_ia *ia;
	struct dapl_watch watch;
	struct dapl_timer tick;
	int64_t ticks;        /* since the service thread stood back */
	atomic_uint doubt;    /* how many more polls it takes to set `polled` */
	atomic_uint distrust; /* the value that `doubt` was last given */
	_Atomic(int64_t)
		taken_over; /* when the service thread last did; 0 once a poll has followed */
	struct dapl_task unpark, recall, relief;

	struct dapl_lock waiters_lock;
	struct dapl_list waiters; /* the EVDs whose waiters sleep; the first is the leader */
};

/* What a poller knows of whether it shares its core; see queue/yield.c. */
struct dapl_yield {
	/* Private. */
	_Atomic(uint32_t) skip_mask; /* an empty poll is examined if its number has none of these */
	struct dapl_lock lock;       /* guards the rest */
	unsigned yields, unaided;
	long preemptions;
	uint64_t taken, progress;
	int64_t next_probe, shared_until, spinning_since, spin;
	_Atomic(int64_t) last_look, empty_since; /* status reports read these */
};

/*
 * An event dispatcher is a list of nodes in order of arrival: WQEs for completions, and stored
 * events for everything else. Its length limits only software events. Other events are kept well
 * beyond it, because programs size these queues by guess and a lost event is a hang.
 *
 * The lock guards the list, the waiter's fields, and `oldest` in every attached work queue.
 */
struct dapl_evd {
	struct dapl_object obj;
	struct dapl_channel *channel;
	DAT_COUNT length;
	atomic_int queues, solicited_queues;
	atomic_bool advanced;

	/* Private. */
	struct dapl_lock lock;
	_Atomic(struct dapl_node *) head; /* may be read without the lock, as a hint */
	_Atomic(struct dapl_node *) *tail;
	DAT_COUNT count;
	DAT_COUNT no_notify; /* how many of those events wake nobody */
	DAT_COUNT stored;    /* and how many are not WQEs */
	bool watched;        /* by a waiter or a CNO, so changes to the list take the slow path */
	atomic_bool has_waiter;

	struct {
		uint64_t taken, taken_after_poll;
		_Atomic(uint64_t) missed; /* counted without the lock, so it can fall short */
		uint64_t taken_by_wait;
		uint64_t waits, sleeps, wakes, connection_events, notifications;
	} stats;
	struct dapl_yield yield;

	DAT_EVD_FLAGS flags;
	bool enabled, waitable;
	bool dead;             /* freed, though an object of another IA still refers to it */
	atomic_int references; /* one for the handle, and one for each user */
	atomic_int unsignalled_queues;

	pthread_t waiter;
	int64_t waiting_since; /* 0 unless the waiter has found the EVD empty */
	atomic_int wakers;     /* threads that are about to write wake_fd */
	bool asleep;           /* the waiter needs wake_fd written */
	DAT_COUNT threshold;
	int wake_fd;                   /* made by the first wait that sleeps */
	struct dapl_list channel_link; /* in channel->waiters */

	struct dapl_cno *cno;      /* changed under both the IA's lock and the EVD's */
	struct dapl_list cno_link; /* in cno->ready, under the CNO's lock */
	uint64_t cno_seen;         /* how many events had ever arrived when the CNO last looked */

	uint64_t counters_zero[DCNT_EVD_ALL_COUNTERS];
	struct dapl_node *spare;
	struct dapl_event_chunk *chunks;
	DAT_COUNT capacity;
	DAPL_XPORT;
};

/* A shared receive queue. Its receives complete in any order, so its WQEs are a pool. */
struct dapl_srq {
	struct dapl_object obj;
	struct dapl_pz *pz;
	DAT_COUNT max_segments;
	DAT_COUNT size;

	/* Private. */
	int users; /* under the IA's lock */
	struct dapl_lock lock;
	DAT_COUNT outstanding; /* posted, and not yet dequeued */
	DAT_COUNT available;   /* posted, and not yet consumed by an endpoint */
	DAT_COUNT low_watermark;
	bool armed;
	struct dapl_wqe *spare;
	struct dapl_srq_chunk *chunks;
	DAT_COUNT capacity;
	struct dapl_task low_task;
	DAPL_XPORT;
};

/* What a post to a work queue does. */
enum dapl_wq_mode {
	DAPL_WQ_REFUSE,
	DAPL_WQ_HOLD,     /* the core keeps the WQE, to pass it on or flush it later */
	DAPL_WQ_LIVE,     /* the transport gets it at once */
	DAPL_WQ_DATAGRAM, /* live, for datagram sends alone */
	DAPL_WQ_METERED,  /* live, with watermarks to check */
	DAPL_WQ_FLUSH,
};

/* An endpoint's send or receive queue: a ring of WQEs, filled at `head`, completed at `oldest`. */
struct dapl_wq {
	struct dapl_evd *evd;
	struct dapl_wqe *oldest;
	DAT_COUNT depth;
	DAT_COUNT max_segments;

	/* Private. */
	struct dapl_lock lock; /* guards `mode`, `head` and the posting counters */
	enum dapl_wq_mode mode;
	struct dapl_wqe *head;
	char *slots, *end;
	size_t stride;
	uint32_t refused_flags; /* completion flags that a post may not carry */
	DAT_DTOS operation;     /* of a receive; DAT_DTO_SEND in a send queue */
	uint8_t flags;          /* added to every receive */
};

struct dapl_private_data {
	size_t size;
	_Alignas(8) unsigned char bytes[DAPL_MAX_PRIVATE_DATA];
};

struct dapl_traffic {
	/* Private. */
	uint64_t count, bytes;
};

/* An endpoint's lifecycle. conn/ep_state.c has the table of transitions. */
enum dapl_ep_state {
	DAPL_EP_UNCONNECTED,
	DAPL_EP_RESERVED,   /* by a service point */
	DAPL_EP_REQUESTED,  /* reserved, and its request awaits the consumer's answer */
	DAPL_EP_TENTATIVE,  /* made by the core for a request that awaits that answer */
	DAPL_EP_CONNECTING, /* the active side of a handshake */
	DAPL_EP_ACCEPTING,  /* the passive side */
	DAPL_EP_CONNECTED,
	DAPL_EP_DRAINING,  /* a graceful disconnect waits for the send queue to empty */
	DAPL_EP_RESETTING, /* leaving the transport, to go back as it was with its receives */
	DAPL_EP_CLOSING,   /* leaving the transport, to have its work flushed */
	DAPL_EP_DISCONNECTED,
};

/* What the data path, which cannot take the IA's lock to change the state, has found wrong. */
enum dapl_ep_fault {
	DAPL_FAULT_NONE,
	DAPL_FAULT_UNEXPLAINED,
	DAPL_FAULT_LOGGED,
};

/*
 * An endpoint. Its state and configuration change under the IA's lock. Posts look at neither: they
 * look at their queue's mode, which follows the state.
 */
struct dapl_ep {
	struct dapl_object obj;
	struct dapl_wq sq, rq;
	struct dapl_pz *pz;
	struct dapl_srq *srq;
	struct dapl_conn *conn;
	bool datagram;
	bool attached;
	DAT_EP_ATTR attr;

	/* Private. */
	uint32_t max_length; /* of one request */
	_Atomic(enum dapl_ep_state) state;
	int64_t state_since;
	_Atomic(enum dapl_ep_fault) fault;
	struct dapl_task fault_task;
	void (*on_fault)(struct dapl_task *task);

	/* By operation: requests as they are posted, receives as they succeed. */
	struct dapl_traffic traffic[DAT_IB_DTO_COLLECTIVES];
	struct dapl_traffic receives_posted;
	_Atomic(uint64_t) failures, flushes;
	uint64_t connects, disconnects;
	uint64_t counters_zero[DCNT_EP_ALL_COUNTERS];

	struct dapl_evd *connect_evd;
	atomic_bool has_windows; /* an RMR may be bound to this connection */
	union dapl_address remote;
	DAT_PORT_QUAL local_port, remote_port;
	pid_t remote_pid;
	char remote_host[80];                  /* its name and address, or "this host" */
	struct dapl_private_data private_data; /* the peer's */
	struct dapl_timer timer; /* for draining, and then for a delayed disconnect event */
	struct dapl_list delayed_link;
	uint64_t received_before;  /* messages, as the handshake began */
	bool drain_when_connected; /* a graceful disconnect came after an early reply */
	uint64_t drain_progress;
	int64_t drain_moved; /* when that last changed */

	struct dapl_list handshakes; /* of a datagram endpoint, which can have many */
	struct dapl_list ahs;        /* the address handles that those have left */

	atomic_int shared_held; /* SRQ buffers consumed and not yet dequeued */
	atomic_int soft_watermark, hard_watermark;
	struct dapl_task watermark_task;

	/* For status reports: how many WQEs each queue had been given at some time. */
	struct dapl_wq_sample {
		uint64_t posted;
		int64_t time;
	} samples[2];
	DAPL_XPORT;
};

/* A service point of any of the three kinds. */
struct dapl_sp {
	struct dapl_object obj;
	void *cm;
	DAT_CONN_QUAL qualifier;
	bool any_qualifier;

	/* Private. */
	struct dapl_evd *evd;
	DAT_PSP_FLAGS flags;
	struct dapl_ep *ep; /* an RSP's */
	bool spent;         /* an RSP that has had its request */
	DAT_COMM comm;      /* a CSP's */
	union dapl_address address;
};

/* A handshake and, for a reliable endpoint, the connection that follows it. */
struct dapl_conn {
	void *cm;
	struct dapl_ia *ia;
	struct dapl_ep *ep;
	union dapl_address remote;
	pid_t remote_pid;
	bool remote_is_local;
	char remote_host[65];
	const char *path;
	DAT_CONN_QUAL qualifier;
	bool active;
	bool datagram;
	int64_t deadline;

	/* Private. */
	bool live; /* the connection manager is owed a release() */
	DAT_PORT_QUAL remote_port;
	int64_t started, last_asked;
	unsigned slow_tries;
	char *cause; /* from dapl_conn_explain(), or NULL */
	struct dapl_timer timer;
	struct dapl_list link; /* in ep->handshakes */
	struct dapl_private_data request;
};

struct dapl_listener {
	/* Private. */
	struct dapl_sp *sp;
	void (*accepted)(struct dapl_sp *sp, int fd, const union dapl_address *from);
	struct dapl_watch watch;
	struct dapl_timer pause;
	int64_t short_since; /* of descriptors or memory; 0 if the last accept succeeded */
};

struct dapl_pending {
	struct dapl_sp *sp;

	/* Private. */
	void (*drop)(struct dapl_pending *pending);
	int64_t since;
	struct dapl_list link, silent_link;
	struct dapl_timer timer;
};

#endif
