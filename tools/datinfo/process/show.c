/* SPDX-License-Identifier: BSD-2-Clause */
/* The records of a process's adapters, as sentences or as JSON. */
#include "process.h"

#include <stdlib.h>
#include <string.h>

/* How a key is worded. A phrase is printed only if the record has its key. */
struct phrase {
	const char *key, *before, *after;
};

#define DETAIL "\n      "

static const struct phrase adapter_phrases[] = {
	{ "name", "Adapter ", ":" },
	{ "provider", " provider ", "" },
	{ "device", ", device ", "" },
	{ "address", ", address ", "" },
	{ "version", ", dapl-ng ", "" },
	{ "regions", "\n  memory regions: ", "" },
	{ "windows", ", windows: ", "" },
	{ "pending_requests", "\n  connection requests: ", " arriving" },
	{ "unanswered_requests", ", ", " waiting for the program to accept or reject" },
	{ 0 },
};

static const struct phrase listener_phrases[] = {
	{ "qualifier", "  listener on qualifier ", "" },
	{ "evd", ", EVD ", "" },
	{ 0 },
};

static const struct phrase evd_phrases[] = {
	{ "id", "  EVD ", "" },
	{ "takes", " for ", "" },
	{ "depth", ": ", " queued" },
	{ "length", ", length ", "" },
	{ "taken", ", ", " taken so far" },
	{ "cno", ", CNO ", "" },
	{ "waiter", DETAIL "a thread is ", "" },
	{ "waiting_ms", ", and has waited for ", "" },
	{ "threshold", "; its threshold is ", "" },
	{ 0 },
};

static const struct phrase srq_phrases[] = {
	{ "id", "  SRQ ", "" },
	{ "size", ": size ", "" },
	{ "available", ", ", " receives available" },
	{ "outstanding", ", ", " outstanding" },
	{ 0 },
};

static const struct phrase cno_phrases[] = {
	{ "id", "  CNO ", "" },
	{ "waiters", ": ", " threads waiting" },
	{ 0 },
};

static const struct phrase handle_phrases[] = {
	{ "endpoint", "  address handle of endpoint ", "" },
	{ "peer_address", ", peer ", "" },
	{ "peer_pid", " (pid ", ")" },
	{ "peer_host", " on ", "" },
	{ "path", ", over ", "" },
	{ 0 },
};

static const struct phrase endpoint_phrases[] = {
	{ "id", "  endpoint ", ":" },
	{ "type", " ", "," },
	{ "state", " ", "" },
	{ "state_ms", " for ", "" },
	{ "peer", ", peer ", "" },
	{ "peer_pid", " (pid ", ")" },
	{ "peer_host", " on ", "" },
	{ "path", ", over ", "" },
	{ "handshakes", ", ", " handshakes in progress" },
	{ "waits_for", DETAIL "WAITING: ", "" },
	{ "waits_ms", " (for ", ")" },
	{ "requests_outstanding", DETAIL "requests: ", " outstanding" },
	{ "requests_posted", " of ", " posted" },
	{ "requests_oldest", "; the oldest: ", "" },
	{ "requests_oldest_ms", ", for at least ", "" },
	{ "receives_outstanding", DETAIL "receives: ", " outstanding" },
	{ "receives_posted", " of ", " posted" },
	{ "receives_oldest", "; the oldest: ", "" },
	{ "receives_oldest_ms", ", for at least ", "" },
	{ "failed", DETAIL "", " failed" },
	{ "flushed", ", ", " flushed" },
	{ "request_evd", "; requests to EVD ", "" },
	{ "recv_evd", "; receives to EVD ", "" },
	{ "connect_evd", "; connection events to EVD ", "" },
	{ "srq", "; receives from SRQ ", "" },
	{ 0 },
};

/* In JSON, the records of a type form an array of this name. */
static const struct kind {
	const char *type, *array;
	const struct phrase *phrases;
} kinds[] = {
	{ "listener", "listeners", listener_phrases },
	{ "endpoint", "endpoints", endpoint_phrases },
	{ "handle", "address_handles", handle_phrases },
	{ "srq", "srqs", srq_phrases },
	{ "evd", "evds", evd_phrases },
	{ "cno", "cnos", cno_phrases },
};

static bool ends_with(const char *text, const char *suffix)
{
	return strlen(text) >= strlen(suffix) &&
	       strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

/* A name stays a string even if it happens to be all digits. */
static bool is_number(const struct field *field)
{
	static const char *const names[] = { "name", "device", "peer", "peer_host", "version" };
	size_t digits = strspn(field->value, "0123456789");

	for (size_t i = 0; i < TOOL_COUNT(names); i++)
		if (strcmp(field->key, names[i]) == 0)
			return false;
	return digits && digits <= 20 && !field->value[digits];
}

static void print_phrases(const struct record *record, const struct phrase *phrases)
{
	for (const struct phrase *phrase = phrases; phrase->key; phrase++) {
		const struct field field = { phrase->key, record_value(record, phrase->key) };

		if (!field.value)
			continue;
		fputs(phrase->before, stdout);
		if (ends_with(field.key, "_ms") && is_number(&field))
			printf("%.1f s", strtod(field.value, NULL) / 1000);
		else
			print_text(field.value, 0);
		fputs(phrase->after, stdout);
	}
	if (record_value(record, "locked"))
		fputs(DETAIL "LOCKED: a thread holds its lock, so the rest cannot be read", stdout);
	putchar('\n');
}

/* Finds the next record of one type. */
static bool next_of_type(const char **text, const char *type, struct record *record)
{
	size_t length = strlen(type);

	while (**text) {
		if (strncmp(*text, type, length) == 0 && strchr(" \n", (*text)[length]))
			return next_record(text, record);
		*text += strcspn(*text, "\n");
		*text += **text == '\n';
	}
	return false;
}

static bool first_of_type(const struct inquiry *answer, const char *type, struct record *record)
{
	const char *text = answer->text;

	return next_of_type(&text, type, record);
}

static void print_answer(const struct inquiry *answer)
{
	struct record record;

	if (first_of_type(answer, "adapter", &record))
		print_phrases(&record, adapter_phrases);
	else
		puts("An adapter:");
	for (size_t i = 0; i < TOOL_COUNT(kinds); i++)
		for (const char *text = answer->text; next_of_type(&text, kinds[i].type, &record);)
			print_phrases(&record, kinds[i].phrases);
	if (first_of_type(answer, "counters", &record)) {
		puts("  counters:");
		for (size_t i = 0; i < record.count; i++) {
			print_text("", 6);
			print_text(record.fields[i].key, 32);
			putchar(' ');
			print_text(record.fields[i].value, 0);
			putchar('\n');
		}
	}
	if (answer->outcome != COMPLETE)
		printf("  INCOMPLETE: %s\n", answer->failure.text);
}

static void put_fields(const struct record *record)
{
	for (const struct field *field = record->fields; field < record->fields + record->count;
	     field++) {
		if (is_number(field))
			json_unsigned(field->key, strtoull(field->value, NULL, 10));
		else
			json_string(field->key, field->value);
	}
}

static void put_answer(const struct inquiry *answer)
{
	struct record record;

	json_open(NULL, '{');
	if (first_of_type(answer, "adapter", &record))
		put_fields(&record);
	for (size_t i = 0; i < TOOL_COUNT(kinds); i++) {
		json_open(kinds[i].array, '[');
		for (const char *text = answer->text;
		     next_of_type(&text, kinds[i].type, &record);) {
			json_open(NULL, '{');
			put_fields(&record);
			json_close('}');
		}
		json_close(']');
	}
	json_open("counters", '{');
	if (first_of_type(answer, "counters", &record))
		put_fields(&record);
	json_close('}');
	json_string("error", answer->outcome == COMPLETE ? NULL : answer->failure.text);
	json_close('}');
}

/* The age of outstanding work counts from the first report that saw it, so this asks twice. */
static struct inquiry *fetch_with_ages(pid_t pid)
{
	struct inquiry *answers = fetch_answers(pid);
	bool outstanding = false, complete = true;

	for (const struct inquiry *answer = answers; answer; answer = answer->next) {
		outstanding |= strstr(answer->text, "_oldest_ms=") != NULL;
		complete &= answer->outcome == COMPLETE;
	}
	if (!outstanding || !complete)
		return answers;
	free_inquiries(answers);
	tool_sleep(0.3);
	return fetch_answers(pid);
}

bool report_process(pid_t pid, bool json)
{
	struct inquiry *answers = fetch_with_ages(pid);
	bool complete = true;

	if (json) {
		json_open(NULL, '{');
		json_number("pid", pid);
		json_open("adapters", '[');
	} else {
		printf("Process %d\n", pid);
	}
	for (const struct inquiry *answer = answers; answer; answer = answer->next) {
		complete &= answer->outcome == COMPLETE;
		if (json) {
			put_answer(answer);
		} else {
			putchar('\n');
			print_answer(answer);
		}
	}
	if (json) {
		json_close(']');
		json_bool("complete", complete);
		json_close('}');
	}
	free_inquiries(answers);
	return complete;
}
