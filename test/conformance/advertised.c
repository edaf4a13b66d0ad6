/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The checks of datinfo --check: every feature and limit, and transfers of every size and shape.
 * Each is written for two hosts, so here too its halves run in a process each.
 */
#include "datinfo/check/check.h"
#include "suite.h"

static DAT_RETURN open_by_name(struct tool_adapter *adapter, const void *name)
{
	return tool_open_named(adapter, name);
}

static void run_half(const struct check *check, int control, bool active)
{
	static struct result result;
	static struct end end;

	end.control = control;
	end.active = active;
	end.memory = 128 * MIB;
	end.result = &result;
	end.effort = scaled(true, false) ? full_effort : quick_effort;
	end.effort.sweep = scaled(2048, 128) * KIB;
	end.effort.send_size = 16 * MIB;
	end.effort.rdma_size = scaled(16, 1) * MIB;
	end.effort.depth = scaled(INT32_MAX, 1024);
	end.effort.timed = false;
	tool_timeout = event_timeout / (1000 * MS);
	run_check(&end, check, open_by_name, ia_name);
	if (result.verdict == SKIPPED && active)
		skip("%s: %s", check->name, result.text);
	if (result.verdict > SKIPPED)
		FAIL("%s, at the %s: %s", check->name, active ? "client" : "server", result.text);
}

DEFINE_TEST(the_checks_of_datinfo_pass, (int)count_checks(), OWN_PEER)
{
	int control;

	if (THREAD_SANITIZER)
		skip("the sanitizer cannot see that the peer orders the accesses to a buffer");

	pid_t server = fork_peer_with(&control);

	run_half(check_at(_i), control, server);
	if (!server)
		exit(0);
	require_clean_exit(server);
}
