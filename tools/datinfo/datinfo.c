/* SPDX-License-Identifier: BSD-2-Clause */
#include "datinfo.h"

#include "dat/private.h"
#include "support/channel.h"
#include "support/options.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum {
	USAGE_STATUS = 2,
	DEFAULT_TIMEOUT = 20,
	DEFAULT_CHECK_TIMEOUT = 10,
	DEFAULT_PID_TIMEOUT = 5,
	DEFAULT_JOBS_TIMEOUT = 1,
	CHECK_KEY = TOOL_LONG_ONLY,
	QUICK_KEY,
	PORT_KEY,
	DAT_1_2_KEY,
	JOBS_KEY,
};

enum catalog_kind {
	FOR_DAT_2,
	FOR_DAT_1_2,
	DISCOVERY_ONLY,
};

/* What decides the exit status. */
struct tally {
	bool works;
	bool fault;
	bool rdma_works;
	bool rdma_fault; /* of a discovered port, which may well be a spare */
};

static struct datr_catalog *read_catalog(enum catalog_kind kind)
{
	struct datr_settings settings;

	dapl_settings_read(datr_setting_table, "registry", &settings);

	struct datr_catalog *catalog = kind == FOR_DAT_2 ? datr_catalog_read(&settings, NULL)
				       : kind == FOR_DAT_1_2
					       ? datr_catalog_read_1_2(&settings, NULL)
					       : datr_catalog_of_devices(settings.tcp_interface);

	if (!catalog)
		tool_fail("no memory for the list of IAs");
	return catalog;
}

static void print_field(const char *text)
{
	bool quoted = strpbrk(text, " \t\"#");

	fputs(quoted ? "\"" : "", stdout);
	for (; *text; text++)
		printf("%s%c", quoted && strchr("\"\\", *text) ? "\\" : "", *text);
	fputs(quoted ? "\"" : "", stdout);
}

static bool print_conf(void)
{
	struct datr_catalog *catalog = read_catalog(DISCOVERY_ONLY);
	bool any = catalog->count > 0;

	puts("# The devices of this machine, as datinfo --conf found them. See dat.conf(5).");
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		print_field(entry->name);
		printf(" u%u.%u nonthreadsafe default %s dapl.2.0 ", entry->major, entry->minor,
		       entry->library);
		print_field(entry->params);
		if (entry->fabric)
			printf(" \"%s%s%s\"\n", DATR_FABRIC_WORD, entry->fabric,
			       entry->local_shm ? " " DATR_LOCAL_SHM_WORD : "");
		else
			printf(" \"%s\"\n", entry->local_shm ? DATR_LOCAL_SHM_WORD : "");
	}
	datr_catalog_free(catalog);
	if (!any)
		fputs("datinfo: no provider is installed beside libdat2\n", stderr);
	return any;
}

static void examine(const struct report *report, const struct datr_entry *entry,
		    struct tally *tally)
{
	struct finding finding = { .status = STATUS_OK };

	probe(&finding, report->catalog, entry, report->probe_flags);
	report_entry(report, entry, &finding);

	bool rdma = entry->library && uses_verbs(entry);

	if (finding.status == STATUS_OK) {
		tally->works = true;
		tally->rdma_works |= rdma;
	} else if (rdma && !entry->line) {
		tally->rdma_fault = true;
	} else if (!is_harmless(finding.status)) {
		tally->fault = true;
	}
}

/* Returns whether the file is at fault. */
static bool report_file(const struct report *report)
{
	struct finding finding = { .status = STATUS_OK };

	if (!*report->catalog->fault)
		return false;
	conclude(&finding, STATUS_BAD_FILE, "%s", report->catalog->fault);
	report_entry(report, &(struct datr_entry){ .name = NULL }, &finding);
	return true;
}

static bool examine_all(const struct report *report)
{
	const struct datr_catalog *catalog = report->catalog;
	struct tally tally = { .fault = report_file(report) };

	for (size_t i = 0; i < catalog->count; i++)
		examine(report, &catalog->entries[i], &tally);
	if (!catalog->count && !tally.fault)
		fputs("datinfo: there are no IAs; datinfo --conf prints those of this machine\n",
		      stderr);
	return tally.works && !tally.fault && (tally.rdma_works || !tally.rdma_fault);
}

/* A bad line may have been meant to define the name, so those are shown too. */
static void report_unknown(const struct report *report, const char *name)
{
	const struct datr_catalog *catalog = report->catalog;
	struct finding finding = { .status = STATUS_OK };
	struct tally ignored = { .works = false };
	bool old_name = strncmp(name, "OpenIB-", strlen("OpenIB-")) == 0 &&
			!(report->probe_flags & PROBE_DAT_1_2);

	conclude(&finding, STATUS_UNKNOWN_NAME, "neither in %s nor discovered%s",
		 *catalog->path ? catalog->path : "a dat.conf",
		 old_name ? " (for the names of DAT 1.2, add --dat-1.2)" : "");
	report_entry(report, &(struct datr_entry){ .name = name }, &finding);
	report_file(report);
	for (size_t i = 0; i < catalog->count; i++)
		if (catalog->entries[i].fault)
			examine(report, &catalog->entries[i], &ignored);
}

static bool examine_named(const struct report *report, const char *name)
{
	const struct datr_catalog *catalog = report->catalog;
	struct tally tally = { .works = false };
	bool known = false;

	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		if (!entry->fault && strcmp(entry->name, name) == 0) {
			examine(report, entry, &tally);
			known = true;
		}
	}
	if (!known)
		report_unknown(report, name);
	return tally.works;
}

/* Sets up the registry that every child inherits. Returns a copy of DAT_ADAPTER, or null. */
static char *prepare_registry(void)
{
	const char *forced = getenv("DAT_ADAPTER");
	char *copy = forced && *forced ? strdup(forced) : NULL;

	/*
	 * Each entry is to be judged as itself, and the report covers what the registry would
	 * print. DAT_ADAPTER stays set, since it adds its name to those of DAT_OVERRIDE's file.
	 */
	setenv("DAT_DBG_TYPE", "0", false);
	dapl_ignore_adapter_override();
	return copy;
}

static bool report_adapters(char **names, unsigned probe_flags, bool json)
{
	struct datr_catalog *catalog =
		read_catalog(probe_flags & PROBE_DAT_1_2 ? FOR_DAT_1_2 : FOR_DAT_2);
	char *forced = prepare_registry();
	struct report report = { catalog, json, .detailed = *names, .probe_flags = probe_flags,
				 .forced_adapter = forced };
	bool healthy = !forced || datr_catalog_find(catalog, forced);

	/*
	 * Each adapter's report leaves in one write, when tool_fork() flushes before the next
	 * probe. Written line by line, it would get SIGPIPE now and then from head(1).
	 */
	setvbuf(stdout, NULL, _IOFBF, 0);
	report_begin(&report);
	if (!*names)
		healthy &= examine_all(&report);
	for (; *names; names++)
		healthy &= examine_named(&report, *names);
	report_end(&report, healthy);
	free(forced);
	datr_catalog_free(catalog);
	return healthy;
}

static bool check_named(const char *name, const struct check_options *options)
{
	/* Static, so that it stays reachable in the children, which never return here. */
	static struct datr_catalog *catalog;

	catalog = read_catalog(FOR_DAT_2);
	free(prepare_registry());

	bool healthy = check_adapter_fully(catalog, name, options);

	datr_catalog_free(catalog);
	return healthy;
}

/* Options may follow a name. The names are gathered at the front of argv, and end with a null. */
static char **parse(const struct tool_syntax *table, int argc, char **argv)
{
	char **name = argv + 1;
	bool only_names = false;

	for (int at = tool_parse(table, argc, argv); at < argc;) {
		only_names |= strcmp(argv[at - 1], "--") == 0;
		*name++ = argv[at];
		at += only_names ? 1 : tool_parse(table, argc - at, argv + at);
	}
	*name = NULL;
	return argv + 1;
}

static struct {
	bool test, conf, env, json, dat_1_2, check, jobs;
	long pid;
	struct check_options check_options;
} chosen = { .check_options.port = TOOL_CHANNEL_PORT };

static struct tool_option options[] = {
	{ 't', NULL, "pass data through each IA, over RC and UD", .flag = &chosen.test,
	  .long_name = "test" },
	{ DAT_1_2_KEY, NULL, "show the IAs as a DAT 1.2 program sees them", .flag = &chosen.dat_1_2,
	  .long_name = "dat-1.2" },
	{ 'c', NULL, "print a dat.conf for this machine", .flag = &chosen.conf,
	  .long_name = "conf" },
	{ 'e', NULL, "list every setting, and flag unknown or bad ones", .flag = &chosen.env,
	  .long_name = "env" },
	{ CHECK_KEY, NULL, "try every feature and limit of one IA, and print a bug report",
	  .flag = &chosen.check, .long_name = "check" },
	{ 's', NULL, "with --check: wait for a second host", .flag = &chosen.check_options.server,
	  .long_name = "server" },
	{ 'h', "HOST", "with --check: run against the host that waits",
	  .text = &chosen.check_options.host, .long_name = "host" },
	{ PORT_KEY, "PORT", "the TCP port on which the two hosts meet (15828)",
	  .number = &chosen.check_options.port, .min = 1, .max = UINT16_MAX, .long_name = "port" },
	{ QUICK_KEY, NULL, "with --check: use small sizes and counts",
	  .flag = &chosen.check_options.quick, .long_name = "quick" },
	{ JOBS_KEY, NULL, "show all of your DAT processes, and which holds up the others",
	  .flag = &chosen.jobs, .long_name = "jobs" },
	{ 'p', "PID", "show the connections and queues of a running process", .number = &chosen.pid,
	  .min = 1, .max = INT32_MAX, .long_name = "pid" },
	{ 'j', NULL, "print JSON", .flag = &chosen.json, .long_name = "json" },
	{ TOOL_TIMEOUT_KEY, "SECONDS",
	  "how long to wait for an answer (20; --check 10; --pid 5; --jobs 1)",
	  .number = &tool_timeout, .min = 1, .max = TOOL_MAX_TIMEOUT, .long_name = "timeout" },
	{ 0 },
};

static const struct tool_syntax syntax = {
	.synopsis = "usage: datinfo [--test] [--dat-1.2] [--json] [NAME...]\n"
		    "       datinfo --check NAME [--server | --host HOST] [--quick] [--json]\n"
		    "       datinfo --jobs [--json]\n"
		    "       datinfo --pid PID [--json]\n"
		    "       datinfo --env [--json]\n"
		    "       datinfo --conf\n"
		    "Shows every IA and whether it works, or the limits of those named.",
	.epilogue = "Exits 0 if all is well, 1 if not, and 2 after a bad command line.",
	.options = options,
	.takes_operands = true,
	.refusal_status = USAGE_STATUS,
};

static void refuse_contradictions(char **names)
{
	const struct check_options *check = &chosen.check_options;
	int modes = chosen.conf + chosen.env + chosen.check + chosen.jobs + (chosen.pid != 0);

	if (modes + (chosen.test || chosen.dat_1_2) > 1)
		tool_refuse(
			"give only one of --check, --jobs, --pid, --conf and --env, and then neither --test nor --dat-1.2");
	if (modes && !chosen.check && *names)
		tool_refuse("stray argument '%s'", *names);
	if (chosen.conf && chosen.json)
		tool_refuse("--conf has no JSON form");
	if (chosen.check && (!names[0] || names[1]))
		tool_refuse("--check takes the name of one adapter; datinfo lists them");
	if (!chosen.check && (check->server || check->host || check->quick))
		tool_refuse("--server, --host and --quick go with --check");
	if (check->server && (check->host || check->quick))
		tool_refuse("--host and --quick are for the end that does not have --server");
	if (tool_given(PORT_KEY) && !check->server && !check->host)
		tool_refuse("--port goes with --server or --host");
}

static bool run(char **names)
{
	chosen.check_options.json = chosen.json;
	if (!tool_given(TOOL_TIMEOUT_KEY))
		tool_timeout = chosen.check  ? DEFAULT_CHECK_TIMEOUT
			       : chosen.jobs ? DEFAULT_JOBS_TIMEOUT
			       : chosen.pid  ? DEFAULT_PID_TIMEOUT
					     : DEFAULT_TIMEOUT;
	if (chosen.conf)
		return print_conf();
	if (chosen.jobs)
		return report_jobs(chosen.json);
	if (chosen.pid)
		return report_process((pid_t)chosen.pid, chosen.json);
	if (chosen.env)
		return report_environment(chosen.json);
	if (chosen.check)
		return check_named(*names, &chosen.check_options);
	return report_adapters(
		names, (chosen.test ? PROBE_TEST : 0) | (chosen.dat_1_2 ? PROBE_DAT_1_2 : 0),
		chosen.json);
}

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "C.UTF-8");

	char **names = parse(&syntax, argc, argv);

	refuse_contradictions(names);

	bool healthy = run(names);

	if (fflush(stdout) || ferror(stdout))
		tool_fail("cannot write to standard output");
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
