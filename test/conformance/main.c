/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the conformance suite on one adapter. */
#include "harness/entries.h"
#include "suite.h"

#include <getopt.h>
#include <stdarg.h>

enum {
	MAX_TESTS = 512,
	SECONDS_PER_TEST = 180,
};

static const char usage[] =
	"usage: conformance [OPTION]... IA_NAME [TOPIC|TEST]...\n"
	"  --two-processes    open the second adapter of each test in a process of its own\n"
	"  --except NAME      leave out a topic or a test; may be repeated\n"
	"  --light            use lower counts and sizes, for an emulated machine\n"
	"  --open-late        open nothing before forking a test, for an adapter that only the\n"
	"                     first process to open it can use\n"
	"  --tcp              add the tests for an adapter whose connections are TCP sockets\n"
	"  --verbose          list each test with its time\n"
	"  --timeout SECONDS  how long to wait for an event (20)\n"
	"A topic is the name of a source file. A test that needs two processes runs when it is\n"
	"named, or with --two-processes. For a debugger, name one test and set CK_FORK=no.\n";

/* Check has no result for a skipped test, so a skip is a failure whose message starts like this. */
static const char skip_mark[] = "skipped: ";

static struct side sides[2];
struct side *const a = &sides[0];
struct side *const b = &sides[1];

static struct entry {
	const TTest *test;
	int cases;
	enum processes processes;
	bool excluded;
	char topic[32];
} entries[MAX_TESTS];
static int entry_count;
static int light_run, verbose, two_processes, open_late, tcp;
static int checks, failures, skips;

int scaled(int full, int light)
{
	return light_run ? light : full;
}

int scaled_calls(int full, int light)
{
	return scaled(b->host ? full / 10 : full, light);
}

bool uses_tcp(void)
{
	return tcp;
}

void skip(const char *format, ...)
{
	char reason[256];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	ck_abort_msg("%s%s", skip_mark, reason);
	abort();
}

static void fail_in_check(const char *message)
{
	ck_abort_msg("%s", message);
}

void add_test(const TTest *test, int cases, enum processes processes)
{
	if (entry_count == MAX_TESTS)
		abort();

	struct entry *entry = &entries[entry_count++];

	*entry = (struct entry){ .test = test, .cases = cases, .processes = processes };
	sscanf(basename(test->file), "%31[^.]", entry->topic);
}

static void move_b_to_a_process(void)
{
	if (sizeof(DAT_HANDLE) < 8)
		skip("a second process needs 64-bit handles");
	b->host = remote_start();
}

static bool probe_adapter(void)
{
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia = NULL;
	DAT_IA_ATTR attr;
	DAT_PROVIDER_ATTR provider;
	const char *type = "";
	const char *subtype = "";
	DAT_RETURN ret = dat_ia_open(ia_name, 8, &async_evd, &ia);

	if (ret == DAT_SUCCESS)
		ret = dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL,
				   &provider);
	if (ret == DAT_SUCCESS) {
		learn_adapter(&attr, &provider);
		ret = dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG);
	}
	if (ret == DAT_SUCCESS)
		return true;
	dat_strerror(ret, &type, &subtype);
	fprintf(stderr, "conformance: cannot use %s: %s %s\n", ia_name, type, subtype);
	return false;
}

static void probe_in_test(void)
{
	int threads = count_entries("/proc/self/task");

	REQUIRE(probe_adapter());
	/* Tests count threads, and /proc lists one for a moment after it has been joined. */
	EVENTUALLY(count_entries("/proc/self/task") == threads);
}

static void close_sides(void)
{
	if (b->host && remote_is_stopped())
		remote_kill();
	if (b->host && !remote_pid())
		b->ia = NULL;
	side_close(a);
	side_close(b);
	if (b->host)
		remote_finish();
	b->host = NULL;
}

static bool is_called(const struct entry *entry, const char *name)
{
	return !strcmp(name, entry->topic) || !strcmp(name, entry->test->name);
}

static bool is_selected(const struct entry *entry, char **names)
{
	if (entry->excluded || (two_processes && entry->processes == ONE_PROCESS))
		return false;
	for (char **name = names; *name; name++)
		if (is_called(entry, *name))
			return true;
	return !*names && (two_processes || entry->processes != TWO_PROCESSES);
}

static void report(const struct entry *entry, TestResult *result)
{
	const char *message = tr_msg(result);
	bool skipped = !strncmp(message, skip_mark, strlen(skip_mark));

	printf("%s %s %s: %s\n", skipped ? "skip" : "FAIL", entry->topic, entry->test->name,
	       skipped ? message + strlen(skip_mark) : message);
	skips += skipped;
	failures += !skipped;
}

/* Each test has a runner of its own, so that a failure is shown as soon as it happens. */
static void run_test(const struct entry *entry)
{
	bool split = entry->processes == TWO_PROCESSES ||
		     (two_processes && entry->processes != OWN_PEER);
	Suite *suite = suite_create(ia_name);
	TCase *tcase = tcase_create(entry->topic);
	int64_t start = now_us();

	tcase_add_checked_fixture(tcase, split ? move_b_to_a_process : NULL, close_sides);
	if (open_late && entry->processes != OWN_PEER)
		tcase_add_checked_fixture(tcase, probe_in_test, NULL);
	tcase_set_timeout(tcase, SECONDS_PER_TEST);
	tcase_add_loop_test(tcase, entry->test, 0, entry->cases);
	suite_add_tcase(suite, tcase);

	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_SILENT);
	checks += entry->cases;

	TestResult **failed = srunner_failures(runner);
	for (int i = 0; i < srunner_ntests_failed(runner); i++)
		report(entry, failed[i]);
	if (verbose)
		printf("%6.2f s %s %s\n", (double)(now_us() - start) / 1e6, entry->topic,
		       entry->test->name);
	free(failed);
	srunner_free(runner);
}

static bool is_known(const char *name)
{
	for (int i = 0; i < entry_count; i++)
		if (is_called(&entries[i], name))
			return true;
	fprintf(stderr, "conformance: no topic or test is called %s\n", name);
	return false;
}

static bool exclude(const char *name)
{
	for (int i = 0; i < entry_count; i++)
		entries[i].excluded |= is_called(&entries[i], name);
	return is_known(name);
}

static bool set_timeout(const char *text)
{
	char *end = NULL;
	long seconds = strtol(text, &end, 10);

	event_timeout = (DAT_TIMEOUT)seconds * 1000 * MS;
	return seconds >= 1 && seconds <= SECONDS_PER_TEST && !*end;
}

static bool parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "two-processes", no_argument, &two_processes, 1 },
		{ "except", required_argument, NULL, 'e' },
		{ "light", no_argument, &light_run, 1 },
		{ "open-late", no_argument, &open_late, 1 },
		{ "tcp", no_argument, &tcp, 1 },
		{ "verbose", no_argument, &verbose, 1 },
		{ "timeout", required_argument, NULL, 't' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
		if (option == '?' || (option == 'e' && !exclude(optarg)) ||
		    (option == 't' && !set_timeout(optarg)))
			return false;
	for (int i = optind + 1; i < argc; i++)
		if (!is_known(argv[i]))
			return false;
	return optind < argc;
}

int main(int argc, char **argv)
{
	if (!parse_options(argc, argv)) {
		fputs(usage, stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	ia_name = argv[optind];
	report_failure = fail_in_check;
	/* This also loads the provider, which each test would otherwise do again. */
	if (!open_late && !probe_adapter())
		return 1;

	int64_t start = now_us();

	for (int i = 0; i < entry_count; i++)
		if (is_selected(&entries[i], argv + optind + 1))
			run_test(&entries[i]);
	printf("%s%s: %d of %d tests passed in %.0f s; %d skipped\n", ia_name,
	       two_processes ? " in two processes" : "", checks - failures - skips, checks,
	       (double)(now_us() - start) / 1e6, skips);
	return failures || checks == skips;
}
