/* SPDX-License-Identifier: BSD-2-Clause */
#include "datinfo.h"

#include "dat/library.h"
#include "support/options.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum {
	USAGE_STATUS = 2,
	DEFAULT_TIMEOUT = 20,
};

/* What decides the exit status. */
struct tally {
	bool works;
	bool fault;
	bool rdma_works;
	bool rdma_fault; /* of a discovered port, which may well be a spare */
};

static struct datr_catalog *read_catalog(bool discovery_only)
{
	char providers[PATH_MAX];
	const struct datr_places no_file = { (const char *const[]){ NULL }, "/sys", providers,
					     NULL };
	struct datr_settings settings;

	dapl_settings_read(datr_setting_table, "registry", &settings);
	if (discovery_only) {
		datr_library_directory(providers);
		settings.override = NULL;
		settings.discover = true;
	}

	struct datr_catalog *catalog =
		datr_catalog_read(&settings, discovery_only ? &no_file : NULL);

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
	struct datr_catalog *catalog = read_catalog(true);
	bool any = catalog->count > 0;

	puts("# The devices of this machine, as datinfo --conf found them. See dat.conf(5).");
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		print_field(entry->name);
		printf(" u%u.%u nonthreadsafe default %s dapl.2.0 ", entry->major, entry->minor,
		       entry->library);
		print_field(entry->params);
		puts(" \"\"");
	}
	datr_catalog_free(catalog);
	if (!any)
		fputs("datinfo: no provider is installed beside libdat2\n", stderr);
	return any;
}

static void examine(const struct report *report, const struct datr_entry *entry, bool test,
		    struct tally *tally)
{
	struct finding finding = { .status = STATUS_OK };

	probe(&finding, report->catalog, entry, test);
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

static bool examine_all(const struct report *report, bool test)
{
	const struct datr_catalog *catalog = report->catalog;
	struct tally tally = { .fault = report_file(report) };

	for (size_t i = 0; i < catalog->count; i++)
		examine(report, &catalog->entries[i], test, &tally);
	if (!catalog->count && !tally.fault)
		fputs("datinfo: there are no IAs; datinfo --conf prints those of this machine\n",
		      stderr);
	return tally.works && !tally.fault && (tally.rdma_works || !tally.rdma_fault);
}

/* The name may be lost in a bad line, so those are shown too. */
static void report_unknown(const struct report *report, const char *name)
{
	const struct datr_catalog *catalog = report->catalog;
	struct finding finding = { .status = STATUS_OK };
	struct tally ignored = { .works = false };

	conclude(&finding, STATUS_UNKNOWN_NAME, "neither in %s nor discovered",
		 *catalog->path ? catalog->path : "a dat.conf");
	report_entry(report, &(struct datr_entry){ .name = name }, &finding);
	report_file(report);
	for (size_t i = 0; i < catalog->count; i++)
		if (catalog->entries[i].fault)
			examine(report, &catalog->entries[i], false, &ignored);
}

static bool examine_named(const struct report *report, const char *name, bool test)
{
	const struct datr_catalog *catalog = report->catalog;
	struct tally tally = { .works = false };
	bool known = false;

	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		if (!entry->fault && strcmp(entry->name, name) == 0) {
			examine(report, entry, test, &tally);
			known = true;
		}
	}
	if (!known)
		report_unknown(report, name);
	return tally.works;
}

static bool report_adapters(char **names, bool test, bool json)
{
	struct datr_catalog *catalog = read_catalog(false);
	struct report report = { .catalog = catalog, .json = json, .detailed = *names };
	bool healthy = true;
	DAT_COUNT count;

	/* The report covers what the registry would print. Read now, its list serves every child.
	 */
	setenv("DAT_DBG_TYPE", "0", false);
	dat_registry_list_providers(0, &count, NULL);

	report_begin(&report);
	if (!*names)
		healthy = examine_all(&report, test);
	for (; *names; names++)
		healthy &= examine_named(&report, *names, test);
	report_end(&report, healthy);
	datr_catalog_free(catalog);
	return healthy;
}

/* Options may follow a name. The names are gathered at the front of argv, and end with a null. */
static char **parse(const struct tool_syntax *syntax, int argc, char **argv)
{
	char **name = argv + 1;
	bool only_names = false;

	for (int at = tool_parse(syntax, argc, argv); at < argc;) {
		only_names |= strcmp(argv[at - 1], "--") == 0;
		*name++ = argv[at];
		at += only_names ? 1 : tool_parse(syntax, argc - at, argv + at);
	}
	*name = NULL;
	return argv + 1;
}

int main(int argc, char **argv)
{
	bool test = false, conf = false, env = false, json = false;
	struct tool_option options[] = {
		{ 't', NULL, "pass data through each IA, over RC and UD", .flag = &test,
		  .long_name = "test" },
		{ 'c', NULL, "print a dat.conf for this machine", .flag = &conf,
		  .long_name = "conf" },
		{ 'e', NULL, "list every setting, and flag unknown or bad ones", .flag = &env,
		  .long_name = "env" },
		{ 'j', NULL, "print JSON", .flag = &json, .long_name = "json" },
		{ TOOL_TIMEOUT_KEY, "SECONDS", "how long an IA may take to answer (20)",
		  .number = &tool_timeout, .min = 1, .max = 4000, .long_name = "timeout" },
		{ 0 },
	};
	const struct tool_syntax syntax = {
		.synopsis = "usage: datinfo [--test] [--json] [NAME...]\n"
			    "       datinfo --env [--json]\n"
			    "       datinfo --conf\n"
			    "Shows every IA and whether it works, or the limits of those named.",
		.epilogue = "Exits 0 if all is well, 1 if not, and 2 after a bad command line.",
		.options = options,
		.takes_operands = true,
		.refusal_status = USAGE_STATUS,
	};

	tool_timeout = DEFAULT_TIMEOUT;
	setlocale(LC_CTYPE, "C.UTF-8");

	char **names = parse(&syntax, argc, argv);

	if (conf && (env || json || test || *names))
		tool_refuse("--conf takes no name, and none of --env, --json and --test");
	if (env && (test || *names))
		tool_refuse("--env takes no name, and no --test");

	bool healthy = conf  ? print_conf()
		       : env ? report_environment(json)
			     : report_adapters(names, test, json);

	if (fflush(stdout) || ferror(stdout))
		tool_fail("cannot write to standard output");
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
