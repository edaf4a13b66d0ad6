/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * datinfo --jobs: finds this user's DAT processes (census.c), watches them for a moment
 * (sample.c), and works out who holds up whom (verdict.c).
 */
#ifndef TOOLS_DATINFO_PROCESS_JOBS_H
#define TOOLS_DATINFO_PROCESS_JOBS_H

#include "process.h"

enum {
	HOST_SIZE = 65,
	PHRASE_SIZE = 160,
	WATCH_MS = 500,
};

/* What a process did while it was watched. */
enum activity {
	GONE,    /* it has no adapter open */
	MOVING,  /* it posted, or took events */
	WAITING, /* it polled or waited for data or for a connect, in vain */
	OUTSIDE, /* it did neither */
	STARVED, /* it wanted a CPU, and got too little to show what it does */
	STOPPED,
	SILENT, /* it gave no answer */
};

/* Of several that fit a job, the first is its verdict. */
enum verdict {
	VERDICT_STOPPED,
	VERDICT_NO_ANSWER,
	VERDICT_NO_RECEIVE,
	VERDICT_STALLED,
	VERDICT_MOVING,
	VERDICT_OUTSIDE,
	VERDICT_STARVED,
	VERDICT_REMOTE,
	VERDICT_DEADLOCK,
	VERDICT_IDLE,
	VERDICTS,
};

/* Another process, with all connections to it taken together. */
struct peer {
	struct member *member; /* NULL if it is not among those found here */
	char host[HOST_SIZE];  /* or its address, if the wire carries no name */
	pid_t pid;             /* 0 if that is not known */
	bool requested;        /* it has yet to complete a request of ours */
	bool lacks_receive;
};

/* What can be compared between two reports. */
struct totals {
	unsigned long long work, polls;
	long cpu_ms;
};

struct member {
	pid_t pid;
	struct identity identity;
	ino_t network, pids; /* its namespaces */
	long rank;
	enum activity activity;
	const char *failure; /* why it is SILENT */

	struct totals before, after;
	char adapters[PHRASE_SIZE];
	struct peer *peers;
	size_t peer_count;
	bool blocked;       /* a thread is inside a wait for data */
	bool connecting;    /* it has begun a handshake */
	bool watches_cm;    /* it polls or waits for connection events */
	bool lacks_receive; /* by its own report or a peer's */
	unsigned long long queued, unanswered;
	char stall[PHRASE_SIZE]; /* what its first endpoint that waits is waiting for */
	struct peer stall_peer;

	struct member *job;   /* leads to the one that stands for all that are connected with it */
	enum verdict verdict; /* of its job */
	bool named;           /* the verdict is about this process */
	bool held_up;         /* it waits, and is connected to one that the verdict blames */
};

struct node {
	struct member *members; /* by pid namespace and inner pid */
	size_t count;
	struct inquiry *inquiries;
};

/* census.c */
void take_census(struct node *node);
/* NULL if there is none. */
struct member *find_member(const struct node *node, ino_t pids, pid_t inner_pid);
void free_node(struct node *node);

/* sample.c: gives each member its activity and peers. */
void watch(struct node *node);

/* verdict.c */
void judge(struct node *node);
bool verdict_is_fault(enum verdict verdict);

/* wording.c */
struct group {
	const struct member **members;
	size_t count;
};

/* Has room for all of the node. The caller frees `members`. */
struct group new_group(const struct node *node);
/* By rank, and then by pid. */
void sort_group(struct group *group);
/* "rank 2 (pid 4711)", "ranks 0-2,5" or "pids 7,9 and 30 more". */
const char *name_group(struct group *group, char text[PHRASE_SIZE]);
const char *name_peer(const struct peer *peer, char text[PHRASE_SIZE]);
/* The hosts of the peers that are not members: "node2, node3 and more". */
const char *name_hosts(const struct group *group, char text[PHRASE_SIZE]);

#endif
