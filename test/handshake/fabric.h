/* SPDX-License-Identifier: BSD-2-Clause */
/* A seeded simulation of processes that run ucm's real state machine over an unreliable fabric. */
#ifndef TEST_HANDSHAKE_FABRIC_H
#define TEST_HANDSHAKE_FABRIC_H

#include "openib_ucm/machine.h"

struct fabric;

/* One side of an attempt, and all that it has been told. */
struct end {
	struct process *process;
	struct ucm_conn *conn;
	unsigned events[UCM_UNANSWERED + 1];
};

enum answer {
	ANSWER_ACCEPT,
	ANSWER_REJECT,
	ANSWER_NO_LISTENER,
	ANSWER_NEVER,
};

/* An attempt to connect. Its private data is its number. */
struct attempt {
	struct end active, passive;
	enum answer answer;
	unsigned requests;
	bool datagram;
	bool disconnects_at_once; /* the active side disconnects as soon as it is connected */
};

struct process {
	struct ucm_machine machine;
	struct fabric *fabric;
	struct dapl_heap_node alarm;
	unsigned sending;
	int64_t busy_until;
	uint64_t counters[DCNT_IA_ALL_COUNTERS];
};

struct fabric {
	/* To be set before anything is sent. */
	struct verbs_settings settings;
	unsigned loss_percent, copy_percent;
	int64_t spread; /* the variation of the latency, which reorders packets */
	int64_t decision_time;
	unsigned send_depth, receive_depth;
	/* Sees every message as it is sent, and returns true to lose it. */
	bool (*filter)(struct fabric *fabric, const struct wire_message *message);

	int64_t now, last_established;
	uint64_t sent[WIRE_WAIT + 1];
	uint64_t overflows, full_queues;
	unsigned faults; /* messages that did not decode, or brought the wrong data */
	struct process *processes;
	size_t process_count;
	struct attempt *attempts;
	size_t attempt_count;

	struct dapl_heap events, alarms;
	unsigned seed;
};

/* The fabric starts perfect, with default settings. `by_lid` makes it InfiniBand. */
struct fabric *fabric_new(size_t processes, size_t attempts, bool by_lid, unsigned seed);
void fabric_free(struct fabric *fabric);

void fabric_connect(struct fabric *fabric, size_t attempt, size_t from, size_t to);
void fabric_disconnect(struct end *end);

/* Hands a process a message as if `from` had sent it. */
void fabric_inject(struct process *from, struct process *to, const struct wire_message *message);

/* Runs for at most `duration`. Returns true if nothing is left to happen. */
bool fabric_run(struct fabric *fabric, int64_t duration);

size_t fabric_state_left(const struct fabric *fabric);

#endif
