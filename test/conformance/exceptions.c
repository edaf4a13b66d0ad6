/* SPDX-License-Identifier: BSD-2-Clause */
/* Every assertion that the suite relaxes for Soft-RoCE, and every test that iWARP is spared. */
#include "suite.h"

#include <limits.h>

static const struct {
	const char *name, *reason;
} exceptions[EXCEPTION_COUNT] = {
	[MESSAGE_SIZE] = { "message size", "a message holds at most 8 MiB" },
	[WINDOW_BOUNDS] = { "window bounds",
			    "an access outside a memory window but inside its region succeeds" },
	[RECEIVE_STATUS] = { "receive status",
			     "a receive that is too short, or into bad memory, ends with DAT_DTO_ERR_LOCAL_EP" },
	[SOURCE_STATUS] = { "source status",
			    "a send or write from bad memory may end with DAT_DTO_ERR_LOCAL_EP" },
	[MISALIGNED_ATOMIC] = { "misaligned atomic",
				"the driver refuses the post, so the responder never sees it" },
	[SRQ_ZONE] = { "SRQ zone",
		       "a shared buffer is checked against the endpoint's zone, not the queue's" },
};

/* Each name is that of a test or of a whole topic. dapl-cma(7) lists these limits. */
static const struct {
	const char *reason;
	const char *names[12]; /* at least the last is NULL */
} not_for_iwarp[] = {
	{ "it expects every feature to be advertised",
	  { "every_limit_is_reported", "every_feature_is_reported",
	    "named_attributes_outlast_another_adapter", "a_query_only_open_tells_the_same" } },
	{ "a send does not wait for a receive",
	  { "rnr", "model", "a_program_may_only_ever_dequeue",
	    "an_abrupt_disconnect_flushes_both_sides_in_order", "a_graceful_disconnect_drains",
	    "draining_ends_on_demand_or_in_time", "the_status_tells_what_is_idle",
	    "a_full_queue_refuses_more", "an_endpoint_takes_every_limit_at_once",
	    "one_thread_posts_while_another_reaps" } },
	{ "a request is not told of a fault at its target",
	  { "bad_remote_memory", "a_receive_that_is_too_short", "each_right_is_enforced",
	    "a_broken_endpoint_is_reset_and_spares_its_neighbour" } },
	{ "the kernel cannot cancel a connect",
	  { "an_unanswered_request_times_out", "a_withdrawn_request_fails_its_accept" } },
	{ "each connection takes a port", { "outgoing_connections_leave_qualifiers_free" } },
	{ "Soft-iWARP has other statuses for bad local memory",
	  { "bad_local_source", "a_receive_into_bad_memory" } },
	{ "Soft-iWARP never reports a send as solicited",
	  { "only_solicited_sends_wake_a_waiter", "only_solicited_sends_trigger_a_cno" } },
	{ "an empty segment in mid-list crashes Soft-iWARP", { "empty_segments_are_skipped" } },
};

static bool soft_roce, iwarp;

static bool is_described(const char *device, const char *attribute, const char *value)
{
	char path[PATH_MAX];
	char line[16] = "";

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/%s", device, attribute);

	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	bool found = fgets(line, sizeof(line), file) && !strcmp(line, value);
	fclose(file);
	return found;
}

void find_exceptions(const DAT_IA_ATTR *adapter)
{
	soft_roce = is_described(adapter->adapter_name, "node_desc", "rxe\n");
	iwarp = is_described(adapter->adapter_name, "node_type", "4: RNIC\n");
	for (int i = 0; soft_roce && i < EXCEPTION_COUNT; i++)
		printf("Soft-RoCE exception, %s: %s\n", exceptions[i].name, exceptions[i].reason);
}

bool excused(enum exception exception)
{
	return soft_roce && exceptions[exception].reason;
}

const char *reason_to_skip(const char *topic, const char *test)
{
	for (int i = 0; iwarp && i < COUNT_OF(not_for_iwarp); i++)
		for (const char *const *name = not_for_iwarp[i].names; *name; name++)
			if (!strcmp(*name, topic) || !strcmp(*name, test))
				return not_for_iwarp[i].reason;
	return NULL;
}

bool is_for_want_of_a_feature(const char *failure)
{
	return iwarp && strstr(failure, "(DAT_MODEL_NOT_SUPPORTED");
}
