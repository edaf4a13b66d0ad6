/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The report of --jobs: the processes, what is abnormal, and the verdicts. Every line starts with
 * the host's name, so that the reports of many nodes can be mixed, sorted and searched.
 */
#include "jobs.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

enum {
	FINDINGS_SHOWN = 12, /* in the text; the JSON has them all */
	SENTENCE_SIZE = 1024,
};

static const char *const activity_names[] = {
	[MOVING] = "moving",   [WAITING] = "waiting", [OUTSIDE] = "outside",
	[STARVED] = "starved", [STOPPED] = "stopped", [SILENT] = "no-answer",
};

/* What is said of one process, and of several. */
static const struct {
	const char *code, *one, *many;
} verdicts[VERDICTS] = {
	[VERDICT_STOPPED] = { "stopped", "is stopped", "are stopped" },
	[VERDICT_NO_ANSWER] = { "no-answer", "does not answer", "do not answer" },
	[VERDICT_NO_RECEIVE] = { "no-receive", "has posted no receive", "have posted no receive" },
	[VERDICT_STALLED] = { "stalled", "waits for a transfer or a connect that does not complete",
			      "wait for transfers or connects that do not complete" },
	[VERDICT_MOVING] = { "moving", "is moving data", "are moving data" },
	[VERDICT_OUTSIDE] = { "outside", "is not calling the library",
			      "are not calling the library" },
	[VERDICT_STARVED] = { "starved", "got too little CPU time to be judged",
			      "got too little CPU time to be judged" },
	[VERDICT_REMOTE] = { "remote", "waits, and may be held up from",
			     "wait, and may be held up from" },
	[VERDICT_DEADLOCK] = { "deadlock", "waits for itself, and nothing is in flight: a deadlock",
			       "wait for each other, and nothing is in flight: a deadlock" },
	[VERDICT_IDLE] = { "idle", "is not communicating, and no peer here waits for it",
			   "are not communicating, and no peer here waits for them" },
};

struct page {
	const struct node *node;
	bool json;
	char host[HOST_SIZE];
	struct group all; /* in the order in which they are shown */
	int program_width, adapter_width;
	size_t findings;
};

static void begin_line(const struct page *page)
{
	print_text(page->host, 0);
	fputs(": ", stdout);
}

static void put_pids(const char *key, const struct group *group)
{
	json_open(key, '[');
	for (size_t i = 0; i < group->count; i++)
		json_number(NULL, group->members[i]->pid);
	json_close(']');
}

static void print_peers(const struct page *page, const struct member *member)
{
	struct group local = new_group(page->node);
	char text[PHRASE_SIZE];

	for (size_t i = 0; i < member->peer_count; i++)
		if (member->peers[i].member)
			local.members[local.count++] = member->peers[i].member;
	if (local.count)
		print_text(name_group(&local, text), 0);
	if (local.count < member->peer_count) {
		printf("%s%zu on ", local.count ? "; " : "", member->peer_count - local.count);
		print_text(name_hosts(&(struct group){ &member, 1 }, text), 0);
	}
	puts(member->peer_count ? "" : "-");
	free(local.members);
}

static void print_cells(const struct page *page, const char *pid, const char *rank,
			const char *program, const char *adapter, const char *state)
{
	begin_line(page);
	printf("%7s %5s  ", pid, rank);
	print_text(program, page->program_width + 2);
	print_text(adapter, page->adapter_width + 2);
	printf("%-11s", state);
}

static void print_table(struct page *page)
{
	page->program_width = page->adapter_width = (int)strlen("PROGRAM");
	for (size_t i = 0; i < page->all.count; i++) {
		const struct member *member = page->all.members[i];

		page->program_width =
			MAX(page->program_width, (int)strlen(member->identity.program));
		page->adapter_width = MAX(page->adapter_width, (int)strlen(member->adapters));
	}
	print_cells(page, "PID", "RANK", "PROGRAM", "ADAPTER", "STATE");
	puts("PEERS");
	for (size_t i = 0; i < page->all.count; i++) {
		const struct member *member = page->all.members[i];
		char pid[16], rank[24];

		snprintf(pid, sizeof(pid), "%d", member->pid);
		snprintf(rank, sizeof(rank), "%ld", member->rank);
		print_cells(page, pid, member->rank < 0 ? "-" : rank, member->identity.program,
			    *member->adapters ? member->adapters : "-",
			    activity_names[member->activity]);
		print_peers(page, member);
	}
}

static void put_process(const struct member *member)
{
	json_open(NULL, '{');
	json_number("pid", member->pid);
	if (member->rank < 0)
		json_string("rank", NULL);
	else
		json_number("rank", member->rank);
	json_string("program", member->identity.program);
	json_string("adapter", *member->adapters ? member->adapters : NULL);
	json_string("state", activity_names[member->activity]);
	json_open("peers", '[');
	for (const struct peer *peer = member->peers; peer < member->peers + member->peer_count;
	     peer++) {
		json_open(NULL, '{');
		json_string("host", peer->member ? NULL : peer->host);
		json_number("pid", peer->member ? peer->member->pid : peer->pid);
		json_bool("requests_outstanding", peer->requested);
		json_close('}');
	}
	json_close(']');
	json_close('}');
}

static TOOL_PRINTF(3) void finding(struct page *page, const struct member *member,
				   const char *format, ...)
{
	char name[PHRASE_SIZE], sentence[SENTENCE_SIZE];
	int used = snprintf(sentence, sizeof(sentence), "%s ",
			    name_group(&(struct group){ &member, 1 }, name));
	va_list args;

	va_start(args, format);
	vsnprintf(sentence + used, sizeof(sentence) - used, format, args);
	va_end(args);
	if (page->json) {
		json_open(NULL, '{');
		json_number("pid", member->pid);
		json_string("text", sentence);
		json_close('}');
	} else if (++page->findings <= FINDINGS_SHOWN) {
		begin_line(page);
		print_text(sentence, 0);
		putchar('\n');
	}
}

static void find_causes(struct page *page, const struct member *member)
{
	if (member->activity == STOPPED)
		finding(page, member, "is stopped by %s",
			member->identity.state == 't' ? "a debugger"
						      : "a signal; kill -CONT resumes it");
	else if (member->activity == SILENT)
		finding(page, member, "cannot be asked: %s", member->failure);
	else if (member->activity == OUTSIDE && verdict_is_fault(member->verdict))
		finding(page, member, "is %s outside the library, with %llu completion%s queued",
			member->identity.state == 'R' ? "computing" : "blocked", member->queued,
			member->queued == 1 ? "" : "s");
	if (member->activity == MOVING)
		return;
	if (member->lacks_receive)
		finding(page, member, "has posted no receive for a message that was sent to it");
	if (member->unanswered)
		finding(page, member, "has left %llu connection requests unanswered",
			member->unanswered);
}

static void find_effects(struct page *page, const struct member *member)
{
	char name[PHRASE_SIZE];

	if (member->activity == WAITING && *member->stall)
		finding(page, member, "waits for %s: %s", name_peer(&member->stall_peer, name),
			member->stall);
}

static void put_findings(struct page *page)
{
	for (size_t i = 0; i < page->all.count; i++)
		find_causes(page, page->all.members[i]);
	for (size_t i = 0; i < page->all.count; i++)
		find_effects(page, page->all.members[i]);
	if (page->findings <= FINDINGS_SHOWN)
		return;
	begin_line(page);
	printf("%zu more such lines are left out; --json has them all\n",
	       page->findings - FINDINGS_SHOWN);
}

static void word_verdict(char sentence[SENTENCE_SIZE], enum verdict verdict, struct group *named,
			 struct group *held)
{
	char text[PHRASE_SIZE];

	snprintf(sentence, SENTENCE_SIZE, "%s %s", name_group(named, text),
		 named->count > 1 ? verdicts[verdict].many : verdicts[verdict].one);
	if (verdict == VERDICT_REMOTE)
		tool_append(sentence, SENTENCE_SIZE, " %s", name_hosts(named, text));
	else if (held->count)
		tool_append(sentence, SENTENCE_SIZE, "; %s %s waiting for %s",
			    name_group(held, text), held->count > 1 ? "are" : "is",
			    named->count > 1 ? "them" : "it");
}

/* Jobs that have the same verdict share a line. Returns whether it is a fault, and applies. */
static bool put_verdict(const struct page *page, enum verdict verdict)
{
	struct group named = new_group(page->node), held = new_group(page->node);
	char sentence[SENTENCE_SIZE];

	for (size_t i = 0; i < page->all.count; i++) {
		const struct member *member = page->all.members[i];

		if (member->verdict == verdict && member->named)
			named.members[named.count++] = member;
		if (member->verdict == verdict && member->held_up)
			held.members[held.count++] = member;
	}
	if (named.count)
		word_verdict(sentence, verdict, &named, &held);
	if (named.count && page->json) {
		json_open(NULL, '{');
		json_string("verdict", verdicts[verdict].code);
		put_pids("pids", &named);
		put_pids("waiting", &held);
		json_string("text", sentence);
		json_close('}');
	} else if (named.count) {
		begin_line(page);
		fputs("VERDICT: ", stdout);
		print_text(sentence, 0);
		putchar('\n');
	}
	free(named.members);
	free(held.members);
	return named.count && verdict_is_fault(verdict);
}

static bool put_verdicts(const struct page *page)
{
	bool fault = false;

	for (enum verdict verdict = 0; verdict < VERDICTS; verdict++)
		fault |= put_verdict(page, verdict);
	return !fault;
}

static bool put_document(struct page *page)
{
	json_open(NULL, '{');
	json_string("host", page->host);
	json_open("processes", '[');
	for (size_t i = 0; i < page->all.count; i++)
		put_process(page->all.members[i]);
	json_close(']');
	json_open("findings", '[');
	put_findings(page);
	json_close(']');
	json_open("verdicts", '[');

	bool healthy = put_verdicts(page);

	json_close(']');
	json_bool("healthy", healthy);
	json_close('}');
	return healthy;
}

static bool print_page(struct page *page)
{
	if (!page->all.count) {
		begin_line(page);
		puts("no process of this user has a DAT adapter open");
		return true;
	}
	print_table(page);
	put_findings(page);
	return put_verdicts(page);
}

bool report_jobs(bool json)
{
	struct node node = { .count = 0 };
	struct utsname system = { .nodename = "" };

	tool_raise_descriptor_limit();
	take_census(&node);
	watch(&node);
	judge(&node);

	struct page page = { .node = &node, .json = json, .all = new_group(&node) };

	uname(&system);
	snprintf(page.host, sizeof(page.host), "%.*s", (int)strcspn(system.nodename, "."),
		 system.nodename);
	for (size_t i = 0; i < node.count; i++)
		if (node.members[i].activity != GONE)
			page.all.members[page.all.count++] = &node.members[i];
	sort_group(&page.all);
	setvbuf(stdout, NULL, _IOFBF, 0);

	bool healthy = json ? put_document(&page) : print_page(&page);

	free(page.all.members);
	free_node(&node);
	return healthy;
}
