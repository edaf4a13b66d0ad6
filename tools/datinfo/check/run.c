/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins the two ends, runs each check in a child process, and collects the results. */
#include "check.h"

#include "base/compat.h"
#include "support/channel.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	/* Raise this whenever a check changes what its halves say to each other. */
	CHECKS_VERSION = 3,
	/* In multiples of --timeout: for one check, and until the last check must have ended. */
	CHECK_TIMEOUTS = 3,
	TOTAL_TIMEOUTS = 5,
	LOG_TAIL = 600,
};

struct run {
	const struct check_options *options;
	const struct datr_entry *entry;
	struct finding finding;
	int control;
	bool client, quick;
	pid_t local_server;
	struct summary *summary; /* null in a server that the client forked */
};

/* What a child needs, and what it sends back. */
struct task {
	const struct run *run;
	const struct check *check;
	FILE *log;
	struct result result;
};

/* Both ends may be on this host, and a check keeps its smaller buffers while it grows them. */
static size_t memory_to_use(const struct datr_entry *entry)
{
	uint64_t bytes = available_memory() / 6;
	struct rlimit limit;

	if (uses_verbs(entry) && !getrlimit(RLIMIT_MEMLOCK, &limit))
		bytes = MIN(bytes, limit.rlim_cur / 4);
	if (!getrlimit(RLIMIT_AS, &limit))
		bytes = MIN(bytes, limit.rlim_cur / 4);
	return MIN(bytes, LONG_MAX / 2);
}

static DAT_RETURN open_by_entry(struct tool_adapter *adapter, const void *entry)
{
	return open_entry(adapter, entry);
}

static void run_task(void *argument)
{
	struct task *task = argument;
	const struct run *run = task->run;
	/* Static, so that what a failure leaves behind stays reachable until the exit. */
	static struct end end;

	end.control = run->control;
	end.active = run->client;
	end.effort = run->quick ? quick_effort : full_effort;
	end.memory = memory_to_use(run->entry);
	end.result = &task->result;
	if (task->log)
		dup2(fileno(task->log), STDERR_FILENO);
	run_check(&end, task->check, open_by_entry, run->entry);
}

static void append(struct result *result, const char *separator, const char *text)
{
	tool_append(result->text, TEXT_SIZE, "%s%s", *result->text ? separator : "", text);
}

static void append_log(struct result *result, FILE *log)
{
	char tail[LOG_TAIL + 1] = "";

	if (fseek(log, -LOG_TAIL, SEEK_END))
		rewind(log);
	if (fread(tail, 1, LOG_TAIL, log))
		append(result, "\n", tail);
}

/* A memfd needs no writable directory, but old kernels lack it. */
static FILE *open_log(void)
{
	int fd = memfd_create("datinfo", MFD_CLOEXEC);

	return fd >= 0 ? fdopen(fd, "r") : tmpfile();
}

/*
 * Some checks provoke errors, which the library logs. So what it writes is shown only as part of
 * a failure, unless the user asked for debugging output.
 */
static struct result run_own_half(const struct run *run, const struct check *check, long seconds)
{
	struct task task = { .run = run,
			     .check = check,
			     .log = getenv("DAPL_DBG_TYPE") ? NULL : open_log() };
	struct tool_failure failure;
	enum status status = run_in_child(run_task, &task, sizeof(task), seconds, &failure);

	if (status != STATUS_OK) {
		task.result.verdict = FAILED;
		append(&task.result, ": ", status_info[status].label);
		append(&task.result, ": ", failure.text);
	}
	if (task.log && task.result.verdict == FAILED)
		append_log(&task.result, task.log);
	if (task.log)
		fclose(task.log);
	return task.result;
}

static void send_result(const struct run *run, const struct result *result)
{
	struct message message = { .kind = MESSAGE_RESULT, .words = { result->verdict } };

	memcpy(message.text, result->text, sizeof(message.text));
	control_send(run->control, &message);
}

/* The other half may have sent one more message to a half that had already failed. */
static struct result receive_result(const struct run *run, long seconds)
{
	struct message message = control_receive(run->control, seconds);
	struct result result;

	if (message.kind == MESSAGE_SYNC)
		message = control_receive(run->control, seconds);
	if (message.kind != MESSAGE_RESULT || message.words[0] > FAILED)
		tool_fail("the other end sent a message out of turn");
	result.verdict = message.words[0];
	memcpy(result.text, message.text, sizeof(result.text));
	return result;
}

/* Returns whether both ends have the verdict PASSED. */
static bool share_result(const struct run *run, const char *name, struct result own, long seconds)
{
	send_result(run, &own);

	struct outcome outcome = { name, { own, receive_result(run, seconds + tool_timeout) } };

	if (run->summary)
		summary_add(run->summary, &outcome);
	return own.verdict == PASSED && outcome.results[1].verdict == PASSED;
}

static bool run_both_halves(const struct run *run, const struct check *check, long seconds)
{
	return share_result(run, check->name, run_own_half(run, check, seconds), seconds);
}

static void leave_out(const struct run *run, size_t first, const char *reason)
{
	struct outcome outcome = { .results = { { .verdict = NOT_RUN }, { .verdict = NOT_RUN } } };

	snprintf(outcome.results[0].text, TEXT_SIZE, "%s", reason);
	for (size_t i = first; run->summary && check_at(i); i++) {
		outcome.name = check_at(i)->name;
		summary_add(run->summary, &outcome);
	}
}

/*
 * The last checks need about two fifths of the time. On a slow or busy host, the checks before
 * them run as with --quick for as long as they are behind, which is better than leaving some out.
 */
static bool is_behind(size_t next, double elapsed, double total)
{
	return elapsed > total * (0.1 + 0.5 * (double)next / (double)count_checks());
}

static void lead(struct run *run)
{
	double total = TOTAL_TIMEOUTS * (double)tool_timeout;
	double start = tool_now();
	struct message done = { .kind = MESSAGE_DONE };
	size_t next = 0;

	while (check_at(next) && !*done.text) {
		double elapsed = (tool_now() - start) / 1e6;
		long seconds = MIN((long)(total - elapsed), CHECK_TIMEOUTS * tool_timeout);

		if (seconds < (tool_timeout + 1) / 2) {
			snprintf(done.text, TEXT_SIZE, "time ran out; raise --timeout");
			break;
		}
		run->quick = run->options->quick || is_behind(next, elapsed, total);
		control_send(run->control,
			     &(struct message){ .kind = MESSAGE_START,
						.words = { next, seconds, run->quick } });
		if (!run_both_halves(run, check_at(next), seconds) && next == 0)
			snprintf(done.text, TEXT_SIZE, "the ends cannot connect");
		next++;
	}
	control_send(run->control, &done);
	leave_out(run, next, done.text);
}

static void follow(struct run *run)
{
	const uint64_t longest = (uint64_t)CHECK_TIMEOUTS * TOOL_MAX_TIMEOUT;

	for (size_t next = 0;; next++) {
		struct message command = control_receive(run->control, tool_timeout);

		if (command.kind == MESSAGE_DONE) {
			leave_out(run, next, command.text);
			return;
		}
		if (command.kind != MESSAGE_START || command.words[0] != next || !check_at(next))
			tool_fail("the other end sent a message out of turn");
		run->quick = command.words[2];
		run_both_halves(run, check_at(next), (long)MIN(command.words[1], longest));
	}
}

static void exchange_hello(const struct run *run)
{
	struct message hello = { .kind = MESSAGE_HELLO, .words = { CHECKS_VERSION } };

	describe_system(hello.text, run->entry, &run->finding);
	control_send(run->control, &hello);
	hello = control_receive(run->control, tool_timeout);
	if (hello.kind != MESSAGE_HELLO || hello.words[0] != CHECKS_VERSION)
		tool_fail(
			"the other end has version %llu of the checks, and this end has version %d",
			(unsigned long long)hello.words[0], CHECKS_VERSION);
	if (run->summary)
		memcpy(run->summary->systems[1], hello.text, TEXT_SIZE);
}

static struct result result_of_open(const struct finding *finding)
{
	const struct status_info *info = &status_info[finding->status];
	struct result result = { .verdict = finding->status == STATUS_OK ? PASSED : FAILED };

	if (result.verdict == FAILED)
		snprintf(result.text, TEXT_SIZE, "%s: %s; %s", info->label, finding->cause,
			 info->remedy);
	return result;
}

static void converse(void *argument)
{
	struct run *run = argument;

	exchange_hello(run);
	if (!share_result(run, "open", result_of_open(&run->finding), tool_timeout))
		leave_out(run, 0, "an adapter is not usable");
	else if (run->client)
		lead(run);
	else
		follow(run);
}

static void fork_server(struct run *run)
{
	struct tool_failure unreported; /* The client will see that the socket has closed. */

	run->control = tool_channel_fork(&run->local_server);
	run->client = run->local_server != 0;
	if (run->client)
		return;
	run->summary = NULL;
	_exit(!tool_try(converse, run, &unreported));
}

static void join_and_converse(void *argument)
{
	struct run *run = argument;
	const struct check_options *options = run->options;
	const int on = 1;

	run->client = !options->server;
	if (options->server)
		run->control = tool_channel_serve(
			(int)options->port, options->json ? NULL : "Waiting for the other host");
	else if (options->host)
		run->control = tool_channel_connect(options->host, (int)options->port);
	else
		fork_server(run);
	if (!run->local_server)
		setsockopt(run->control, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	converse(run);
}

/* Of several entries with this name, picks the first that works, or else the last. */
static void find_adapter(struct run *run, const struct datr_catalog *catalog, const char *name)
{
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		if (entry->fault || strcmp(entry->name, name) != 0)
			continue;
		run->entry = entry;
		probe(&run->finding, catalog, entry, 0);
		if (run->finding.opened)
			return;
	}
	if (!run->entry)
		tool_fail("no adapter is named %s; datinfo lists those that there are", name);
}

bool check_adapter_fully(const struct datr_catalog *catalog, const char *name,
			 const struct check_options *options)
{
	static struct summary summary;
	struct run run = { options, .control = -1, .summary = &summary };
	struct outcome broken = { "control connection", { { .verdict = FAILED } } };
	struct tool_failure failure;

	tool_raise_descriptor_limit();
	find_adapter(&run, catalog, name);
	summary.json = options->json;
	summary.two_hosts = options->server || options->host;
	describe_system(summary.systems[0], run.entry, &run.finding);
	if (!tool_try(join_and_converse, &run, &failure)) {
		append(&broken.results[0], "", failure.text);
		summary_add(&summary, &broken);
	}
	if (run.control >= 0)
		close(run.control);
	if (run.local_server)
		waitpid(run.local_server, NULL, 0);
	return summary_print(&summary);
}
