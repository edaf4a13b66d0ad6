/* SPDX-License-Identifier: BSD-2-Clause */
#include "datinfo.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	ASYNC_EVENTS = 8,
};

struct trial {
	struct finding *finding;
	const struct datr_entry *entry;
	struct tool_adapter adapter;
	bool test;
	const char *stage;
};

static void record(struct finding *finding, const struct tool_adapter *adapter)
{
	const DAT_NAMED_ATTR *named = adapter->provider.provider_specific_attr;

	finding->attr = adapter->attr;
	finding->max_private_data = adapter->provider.max_private_data_size;
	finding->attribute_count =
		MIN(adapter->provider.num_provider_specific_attr, MAX_ATTRIBUTES);
	for (int i = 0; i < finding->attribute_count; i++) {
		snprintf(finding->attributes[i].name, sizeof(finding->attributes[i].name), "%s",
			 named[i].name);
		snprintf(finding->attributes[i].value, sizeof(finding->attributes[i].value), "%s",
			 named[i].value);
	}

	/* ucm's address goes on, after a space, with numbers that last only until the close. */
	const char *address = tool_address_text(adapter->attr.ia_address_ptr);

	snprintf(finding->address, sizeof(finding->address), "%.*s", (int)strcspn(address, " "),
		 address);
	finding->opened = true;
}

static void inspect(void *argument)
{
	struct trial *trial = argument;
	struct tool_adapter *adapter = &trial->adapter;

	TOOL_CALL(dat_ia_query, adapter->ia, NULL, DAT_IA_FIELD_ALL, &adapter->attr,
		  DAT_PROVIDER_FIELD_ALL, &adapter->provider);
	record(trial->finding, adapter);
	if (!check_adapter(trial->finding, trial->entry, adapter) || !trial->test)
		return;

	trial->stage = "RC";
	loopback(adapter, false);
	trial->finding->rc_passed = true;
	if (!tool_supports(adapter, DAT_IB_ATTR_UD))
		return;
	trial->stage = "UD";
	loopback(adapter, true);
	trial->finding->ud_passed = true;
}

static void try_entry(struct finding *finding, const struct datr_entry *entry, bool test)
{
	struct trial trial = { .finding = finding, .entry = entry, .test = test };
	struct tool_adapter *adapter = &trial.adapter;
	struct tool_failure failure;

	snprintf(adapter->name, sizeof(adapter->name), "%s", entry->name);

	DAT_RETURN ret =
		dat_ia_openv(adapter->name, ASYNC_EVENTS, &adapter->async_evd, &adapter->ia,
			     entry->major, entry->minor, entry->thread_safe ? DAT_TRUE : DAT_FALSE);

	if (ret != DAT_SUCCESS) {
		explain_open(finding, entry, ret);
		return;
	}
	if (tool_try(inspect, &trial, &failure))
		dat_ia_close(adapter->ia, DAT_CLOSE_ABRUPT_FLAG);
	else if (trial.stage)
		conclude(finding, STATUS_TEST_FAILED, "%s: %s", trial.stage, failure.text);
	else
		conclude(finding, STATUS_OPEN_FAILED, "%s", failure.text);
}

/* A child that is stuck in a driver may not die at once, so it is not waited for. */
static void await(struct finding *shared, pid_t child, long seconds)
{
	double deadline = tool_now() + (double)seconds * 1e6;
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		if (tool_now() > deadline) {
			kill(child, SIGKILL);
			conclude(shared, STATUS_TIMED_OUT, "no answer in %ld s", seconds);
			return;
		}
		tool_sleep(0.002);
	}
	if (WIFSIGNALED(status))
		conclude(shared, STATUS_CRASHED, "%s", strsignal(WTERMSIG(status)));
	else if (!shared->finished)
		conclude(shared, STATUS_CRASHED, "the provider ended the process");
}

void probe(struct finding *finding, const struct datr_catalog *catalog,
	   const struct datr_entry *entry, bool test)
{
	if (!check_line(finding, entry))
		return;

	struct finding *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		tool_fail("mmap: %m");
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);

	pid_t child = fork();

	if (child < 0)
		tool_fail("fork: %m");
	if (child == 0) {
		/* uDAPL 2.1's providers log to standard output, which would spoil the report. */
		dup2(STDERR_FILENO, STDOUT_FILENO);
		if (check_library(shared, catalog, entry))
			try_entry(shared, entry, test);
		shared->finished = true;
		exit(EXIT_SUCCESS);
	}

	/* A test's own limit comes first, since it can say what it was waiting for. */
	await(shared, child, test ? 2 * tool_timeout : tool_timeout);
	*finding = *shared;
	munmap(shared, sizeof(*shared));
}
