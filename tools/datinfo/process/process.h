/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking running processes about their adapters. base/status.h gives the protocol. */
#ifndef TOOLS_DATINFO_PROCESS_PROCESS_H
#define TOOLS_DATINFO_PROCESS_PROCESS_H

#include "datinfo/datinfo.h"

#include <sys/un.h>

/* proc.c: what the kernel says of a process */
struct identity {
	char state; /* the kernel's letter; 0 if there is no such process */
	uid_t user;
	pid_t inner_pid; /* as the process itself knows it */
	char program[32];
};

/* The result lasts until the next call. */
const char *proc_path(pid_t pid, const char *name);
struct identity identity_of(pid_t pid);
bool is_stopped(const struct identity *identity);
long cpu_ms_of(pid_t pid);
/* The MPI rank that the launcher put in the environment, or -1. */
long rank_of(pid_t pid);
/* `kind` is "ns/net" or "ns/pid". If the process forbids inspection, ours stands in. */
ino_t namespace_of(pid_t pid, const char *kind);
/* Abstract sockets belong to a network namespace. False if this user may not enter it. */
bool enter_network_of(pid_t pid);
bool holds_socket(pid_t pid, const char *inode);

typedef void status_socket_fn(void *context, const char *name, const char *inode);

/* Visits every status socket in the process's network namespace. */
void each_status_socket(pid_t pid, status_socket_fn *visit, void *context);

/* inquiry.c: one question to one open adapter */
enum outcome {
	UNASKED,
	PENDING,
	COMPLETE,
	INCOMPLETE,
	ABSENT, /* the adapter has closed, or the socket is only a copy of the parent's */
};

struct inquiry {
	struct inquiry *next;
	pid_t pid;
	char name[sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1];
	enum outcome outcome;
	char *text;                  /* whole lines; it may be empty */
	struct tool_failure failure; /* why it is incomplete */
	int fd;
	size_t size, capacity;
};

/* Makes a pending inquiry. */
struct inquiry *new_inquiry(pid_t pid, const char *name);
/*
 * Puts all that are pending at once, and gives up when none has made progress for tool_timeout.
 * Returns the time of the last progress.
 */
double inquire(struct inquiry *list);
void free_inquiries(struct inquiry *list);

/* fetch.c: asks one process. Fails through tool_fail() if it cannot be asked at all. */
struct inquiry *fetch_answers(pid_t pid);

/* records.c */
enum {
	MAX_FIELDS = 128
};

/* One line of a report, with its values decoded. Fields past MAX_FIELDS are dropped. */
struct record {
	char line[8192];
	const char *type;
	size_t count;
	struct field {
		const char *key, *value;
	} fields[MAX_FIELDS];
};

/* Parses the line at *text and moves past it. Returns false at the end of the text. */
bool next_record(const char **text, struct record *record);
/* Null if the record has no such key. */
const char *record_value(const struct record *record, const char *key);
/* 0 if the record has no such key. */
unsigned long long record_number(const struct record *record, const char *key);

#endif
