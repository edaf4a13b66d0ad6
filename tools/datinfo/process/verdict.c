/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who holds up whom. Processes that are connected, directly or not, make up a job, and each job
 * gets the first verdict that one of its processes supports.
 *
 * MPI libraries post receives for every peer, so a receive does not show whose message is wanted.
 * A process that waits therefore counts as waiting for any of its peers.
 */
#include "jobs.h"

bool verdict_is_fault(enum verdict verdict)
{
	return verdict != VERDICT_MOVING && verdict != VERDICT_STARVED &&
	       verdict != VERDICT_REMOTE && verdict != VERDICT_IDLE;
}

static struct member *job_of(struct member *member)
{
	for (; member->job != member; member = member->job)
		member->job = member->job->job;
	return member;
}

static void link_peers(struct member *member)
{
	for (struct peer *peer = member->peers; peer < member->peers + member->peer_count; peer++) {
		if (peer->member && peer->member->activity == GONE)
			peer->member = NULL;
		if (!peer->member)
			continue;
		job_of(peer->member)->job = job_of(member);
		/* In a job that moves, a message often waits a moment for its receive. */
		peer->member->lacks_receive |= peer->lacks_receive && member->activity != MOVING;
	}
}

static bool has_peer_that(const struct member *member, bool (*test)(const struct member *))
{
	for (size_t i = 0; i < member->peer_count; i++)
		if (test(member->peers[i].member))
			return true;
	return false;
}

static bool is_elsewhere(const struct member *member)
{
	return !member;
}

static bool is_waiting(const struct member *member)
{
	return member && member->activity == WAITING;
}

static bool is_named(const struct member *member)
{
	return member && member->named;
}

/* The verdict that this process alone would support. */
static enum verdict evidence_of(const struct member *member)
{
	switch (member->activity) {
	case STOPPED:
		return VERDICT_STOPPED;
	case SILENT:
		return VERDICT_NO_ANSWER;
	case MOVING:
		return VERDICT_MOVING;
	case STARVED:
		return VERDICT_STARVED;
	case OUTSIDE:
		if (member->lacks_receive)
			return VERDICT_NO_RECEIVE;
		return has_peer_that(member, is_waiting) ? VERDICT_OUTSIDE : VERDICT_IDLE;
	case WAITING:
		if (member->lacks_receive)
			return VERDICT_NO_RECEIVE;
		if (*member->stall)
			return VERDICT_STALLED;
		if (has_peer_that(member, is_elsewhere))
			return VERDICT_REMOTE;
		return member->peer_count ? VERDICT_DEADLOCK : VERDICT_IDLE;
	default:
		return VERDICT_IDLE;
	}
}

void judge(struct node *node)
{
	struct member *end = node->members + node->count;

	for (struct member *member = node->members; member < end; member++) {
		member->job = member;
		member->verdict = VERDICT_IDLE;
	}
	for (struct member *member = node->members; member < end; member++)
		link_peers(member);
	for (struct member *member = node->members; member < end; member++) {
		struct member *job = job_of(member);

		job->verdict = MIN(job->verdict, evidence_of(member));
	}
	for (struct member *member = node->members; member < end; member++) {
		member->verdict = job_of(member)->verdict;
		member->named = member->activity != GONE && evidence_of(member) == member->verdict;
	}
	for (struct member *member = node->members; member < end; member++)
		member->held_up = verdict_is_fault(member->verdict) && is_waiting(member) &&
				  !member->named && has_peer_that(member, is_named);
}
