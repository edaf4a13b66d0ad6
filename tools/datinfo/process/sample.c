/* SPDX-License-Identifier: BSD-2-Clause */
/* What each process is doing, from two reports that are WATCH_MS apart. */
#include "jobs.h"

#include <stdlib.h>
#include <string.h>

enum {
	ENOUGH_CPU_MS = 20, /* two of the kernel's ticks */
};

static bool says(const struct record *record, const char *key, const char *words)
{
	const char *value = record_value(record, key);

	return value && strstr(value, words);
}

/* A thread that waits only for connection requests says nothing of what the others do. */
static void add_to_totals(struct totals *totals, const struct record *record)
{
	if (strcmp(record->type, "endpoint") == 0) {
		totals->work += record_number(record, "requests_posted") +
				record_number(record, "receives_posted");
	} else if (strcmp(record->type, "evd") == 0) {
		totals->work += record_number(record, "taken");
		if (says(record, "takes", "completions"))
			totals->polls += record_number(record, "polls");
	}
}

static struct peer peer_in(const struct node *node, const struct member *member,
			   const struct record *record)
{
	const char *host = record_value(record, "peer_host");
	struct peer peer = {
		.pid = (pid_t)(record_number(record, "peer_pid") & INT32_MAX),
		.requested = record_number(record, "requests_outstanding"),
		.lacks_receive = says(record, "waits_for", "peer has posted no receive"),
	};

	if (record_value(record, "peer_local"))
		peer.member = find_member(node, member->pids, peer.pid);
	snprintf(peer.host, sizeof(peer.host), "%s",
		 host ? host : record_value(record, "peer_address"));
	return peer;
}

static void add_peer(struct member *member, const struct peer *peer)
{
	size_t count = member->peer_count++;

	/* The array doubles whenever its length is a power of two. */
	if (!(count & (count - 1)))
		member->peers = tool_resize(member->peers, 2 * count, sizeof(*peer));
	member->peers[count] = *peer;
}

static void read_connection(const struct node *node, struct member *member,
			    const struct record *record)
{
	const char *reason = record_value(record, "waits_for");
	const char *oldest = record_value(record, "requests_oldest");
	struct peer peer = { .host = "a datagram peer" };

	if (record_value(record, "peer_address")) {
		peer = peer_in(node, member, record);
		add_peer(member, &peer);
	}
	member->connecting |= says(record, "state", "CONNECTING") ||
			      says(record, "state", "ACCEPTING") ||
			      record_number(record, "handshakes");
	if (says(record, "waits_for", "no receive is posted")) {
		member->lacks_receive = true;
		reason = NULL;
	}

	bool overdue = record_number(record, "requests_oldest_ms") &&
		       !record_value(record, "oldest_is_suppressed");

	if (*member->stall || !(reason || overdue))
		return;
	member->stall_peer = peer;
	if (reason)
		snprintf(member->stall, sizeof(member->stall), "%s", reason);
	else
		snprintf(member->stall, sizeof(member->stall), "its %s has not completed",
			 oldest ? oldest : "request");
}

static void read_evd(struct member *member, const struct record *record)
{
	bool waiter = record_value(record, "waiter");

	if (says(record, "takes", "completions")) {
		member->blocked |= waiter && !says(record, "waiter", "polling");
		member->queued += record_number(record, "depth");
	} else if (says(record, "takes", "connection")) {
		member->watches_cm |= waiter;
	}
}

static void read_details(const struct node *node, struct member *member,
			 const struct record *record)
{
	const char *name = record_value(record, "name");

	if (strcmp(record->type, "endpoint") == 0 || strcmp(record->type, "handle") == 0) {
		read_connection(node, member, record);
	} else if (strcmp(record->type, "evd") == 0) {
		read_evd(member, record);
	} else if (strcmp(record->type, "cno") == 0) {
		member->blocked |= record_number(record, "waiters") > 0;
	} else if (strcmp(record->type, "adapter") == 0 && name) {
		member->unanswered += record_number(record, "unanswered_requests");
		tool_append(member->adapters, sizeof(member->adapters), "%s%s",
			    *member->adapters ? "," : "", name);
	}
}

/* Returns whether the process still has an adapter. */
static bool read_reports(const struct node *node, struct member *member, bool second)
{
	bool present = false;
	struct record record;

	for (const struct inquiry *each = node->inquiries; each; each = each->next) {
		if (each->pid != member->pid || each->outcome == ABSENT)
			continue;
		present = true;
		if (each->outcome == INCOMPLETE)
			member->failure = each->failure.text;
		for (const char *text = each->text; next_record(&text, &record);) {
			add_to_totals(second ? &member->after : &member->before, &record);
			if (second)
				read_details(node, member, &record);
		}
	}
	return present;
}

static int by_process(const void *left, const void *right)
{
	const struct peer *a = left, *b = right;

	if (a->member != b->member)
		return (uintptr_t)a->member < (uintptr_t)b->member ? -1 : 1;
	if (a->pid != b->pid)
		return a->pid - b->pid;
	return a->member ? 0 : strcmp(a->host, b->host);
}

static void merge_peers(struct member *member)
{
	size_t last = 0;

	if (!member->peer_count)
		return;
	qsort(member->peers, member->peer_count, sizeof(*member->peers), by_process);
	for (size_t i = 1; i < member->peer_count; i++) {
		const struct peer *peer = &member->peers[i];

		if (by_process(&member->peers[last], peer) != 0)
			member->peers[++last] = *peer;
		member->peers[last].requested |= peer->requested;
		member->peers[last].lacks_receive |= peer->lacks_receive;
	}
	member->peer_count = last + 1;
}

static enum activity activity_of(const struct member *member)
{
	unsigned long long polls = member->after.polls - member->before.polls;
	long cpu_ms = member->after.cpu_ms - member->before.cpu_ms;

	if (is_stopped(&member->identity))
		return STOPPED;
	if (member->failure)
		return SILENT;
	if (member->after.work != member->before.work)
		return MOVING;
	if (member->blocked || (member->connecting && member->watches_cm))
		return WAITING;
	/* One that computes for a millisecond between polls is only keeping an eye on its EVDs. */
	if (polls > (unsigned long long)MAX(cpu_ms, ENOUGH_CPU_MS))
		return WAITING;
	if (cpu_ms >= ENOUGH_CPU_MS)
		return OUTSIDE;
	if (member->identity.state == 'R')
		return STARVED;
	return polls ? WAITING : OUTSIDE;
}

void watch(struct node *node)
{
	struct member *end = node->members + node->count;
	bool answered = false;

	for (struct member *member = node->members; member < end; member++)
		member->before.cpu_ms = cpu_ms_of(member->pid);

	double last_answer = inquire(node->inquiries);

	for (struct member *member = node->members; member < end; member++)
		read_reports(node, member, false);
	for (struct inquiry *each = node->inquiries; each; each = each->next) {
		if (each->outcome == COMPLETE) {
			each->outcome = PENDING;
			answered = true;
		}
	}
	if (answered)
		tool_sleep(MAX(WATCH_MS / 1e3 - (tool_now() - last_answer) / 1e6, 0));
	for (struct member *member = node->members; member < end; member++) {
		member->after.cpu_ms = cpu_ms_of(member->pid);
		/* The state of one that has been continued since would not explain its silence. */
		if (!is_stopped(&member->identity))
			member->identity.state = identity_of(member->pid).state;
	}
	inquire(node->inquiries);

	for (struct member *member = node->members; member < end; member++) {
		bool present = read_reports(node, member, true) && member->identity.state;

		merge_peers(member);
		member->activity = present ? activity_of(member) : GONE;
	}
}
