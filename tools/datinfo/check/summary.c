/* SPDX-License-Identifier: BSD-2-Clause */
/* The results of the checks: a line for each, and then a block for a bug report; or JSON. */
#include "check.h"

#include <string.h>

enum {
	NAME_WIDTH = 33,
	VERDICT_WIDTH = 9,
};

static const struct {
	const char *code, *label;
} verdicts[] = {
	[PASSED] = { "passed", "ok" },        [SKIPPED] = { "skipped", "skipped" },
	[NOT_RUN] = { "not-run", "not run" }, [PEER_FAILED] = { "failed", "FAILED" },
	[FAILED] = { "failed", "FAILED" },
};

/* The worse of the two ends' results, or this end's if they are equal. */
static const struct result *worse(const struct outcome *outcome)
{
	return &outcome->results[outcome->results[1].verdict > outcome->results[0].verdict];
}

/* Takes the next line off a text that may come from the other host. */
static bool next_line(const char **text, char line[TEXT_SIZE])
{
	int length = (int)strcspn(*text, "\n");
	bool any = **text;

	snprintf(line, TEXT_SIZE, "%.*s", length, *text);
	*text += length + ((*text)[length] == '\n');
	return any;
}

static void print_lines(const char *first_prefix, const char *prefix, const char *text)
{
	char line[TEXT_SIZE];

	for (const char *at = first_prefix; next_line(&text, line); at = prefix) {
		fputs(at, stdout);
		print_text(line, 0);
		putchar('\n');
	}
}

void summary_add(struct summary *summary, const struct outcome *outcome)
{
	const struct result *result = worse(outcome);
	const char *text = result->text;
	char line[TEXT_SIZE];

	if (summary->count == MAX_CHECKS)
		tool_fail("there are more than %d checks", MAX_CHECKS);
	summary->outcomes[summary->count++] = *outcome;
	if (summary->json)
		return;
	next_line(&text, line);
	print_text(outcome->name, NAME_WIDTH);
	print_text(verdicts[result->verdict].label, *line ? VERDICT_WIDTH : 0);
	print_text(line, 0);
	putchar('\n');
}

static size_t count_of(const struct summary *summary, enum verdict verdict)
{
	size_t count = 0;

	for (size_t i = 0; i < summary->count; i++)
		count += worse(&summary->outcomes[i])->verdict == verdict;
	return count;
}

static void print_failures(const struct summary *summary, const struct outcome *outcome)
{
	const struct result *results = outcome->results;

	if (worse(outcome)->verdict < PEER_FAILED)
		return;
	printf("FAILED: %s\n", outcome->name);
	if (results[0].verdict == FAILED)
		print_lines(summary->two_hosts ? "  this host: " : "  client: ", "    ",
			    results[0].text);
	if (results[1].verdict == FAILED && strcmp(results[0].text, results[1].text) != 0)
		print_lines(summary->two_hosts ? "  other host: " : "  server: ", "    ",
			    results[1].text);
}

static void print_block(const struct summary *summary)
{
	puts("\n----- datinfo --check: paste from here into a bug report -----");
	print_lines("", "", summary->systems[0]);
	printf("other end: %s\n", summary->two_hosts ? "another host" : "a process on this host");
	if (summary->two_hosts)
		print_lines("  ", "  ", summary->systems[1]);
	printf("result: %zu passed, %zu failed, %zu skipped, %zu not run\n",
	       count_of(summary, PASSED),
	       count_of(summary, FAILED) + count_of(summary, PEER_FAILED),
	       count_of(summary, SKIPPED), count_of(summary, NOT_RUN));
	for (size_t i = 0; i < summary->count; i++)
		if (worse(&summary->outcomes[i])->verdict == SKIPPED)
			printf("skipped: %s\n", summary->outcomes[i].name);
	for (size_t i = 0; i < summary->count; i++)
		print_failures(summary, &summary->outcomes[i]);
	puts("----- end -----");
}

static void put_lines(const char *key, const char *text)
{
	char line[TEXT_SIZE];

	json_open(key, '[');
	while (next_line(&text, line))
		json_string(NULL, line);
	json_close(']');
}

static void print_json(const struct summary *summary, bool healthy)
{
	json_open(NULL, '{');
	put_lines("system", summary->systems[0]);
	put_lines("other_system", summary->two_hosts ? summary->systems[1] : "");
	json_open("checks", '[');
	for (size_t i = 0; i < summary->count; i++) {
		const struct outcome *outcome = &summary->outcomes[i];

		json_open(NULL, '{');
		json_string("name", outcome->name);
		json_string("result", verdicts[worse(outcome)->verdict].code);
		json_string("detail", outcome->results[0].text);
		json_string("other_detail", outcome->results[1].text);
		json_close('}');
	}
	json_close(']');
	json_bool("healthy", healthy);
	json_close('}');
}

bool summary_print(const struct summary *summary)
{
	bool healthy = count_of(summary, PASSED) + count_of(summary, SKIPPED) == summary->count;

	if (summary->json)
		print_json(summary, healthy);
	else
		print_block(summary);
	return healthy;
}
