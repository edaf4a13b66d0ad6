/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/options.h"

#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_OPTIONS = 40,
	HELP_KEY = TOOL_TIMEOUT_KEY + 1,
	VERSION_KEY,
};

static const struct tool_syntax *current;

void tool_refuse(const char *format, ...)
{
	const char *name = program_invocation_short_name;
	va_list args;

	fprintf(stderr, "%s: Error: ", name);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fprintf(stderr, "\nTry '%s --help'.\n", name);
	exit(current ? current->refusal_status : EXIT_FAILURE);
}

static struct tool_option *find(int key)
{
	for (struct tool_option *option = current->options; option->key; option++)
		if (option->key == key)
			return option;
	return NULL;
}

int tool_given(int key)
{
	const struct tool_option *option = find(key);

	return option ? (int)option->place : 0;
}

void tool_exclude(int key, const char *others)
{
	for (; tool_given(key) && *others; others++)
		if (tool_given(*others))
			tool_refuse("-%c and -%c contradict each other", key, *others);
}

long tool_number(const char *what, const char *text, long min, long max)
{
	char *end;

	errno = 0;
	long value = strtol(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (errno || end == text || *end || value < min || value > max)
		tool_refuse("%s takes a number from %ld to %ld, not '%s'", what, min, max, text);
	return value;
}

static const char *spelling(const struct tool_option *option)
{
	static char text[32];

	if (option->key < TOOL_LONG_ONLY)
		snprintf(text, sizeof(text), "-%c", option->key);
	else
		snprintf(text, sizeof(text), "--%s", option->long_name);
	return text;
}

void tool_help(const struct tool_syntax *syntax)
{
	printf("%s\n\n", syntax->synopsis);
	for (const struct tool_option *option = syntax->options; option->key; option++) {
		int width = printf("  %s", spelling(option));

		if (option->key < TOOL_LONG_ONLY && option->long_name)
			width += printf(", --%s", option->long_name);
		width += printf(" %s", option->argument ? option->argument : "");
		printf("%*s%s\n", MAX(22 - width, 1), "", option->help);
	}
	printf("  %-20sshow this text\n", "--help");
	printf("  %-20sshow the version\n", "--version");
	if (syntax->epilogue)
		printf("\n%s\n", syntax->epilogue);
}

void tool_version(void)
{
	printf("%s (dapl-ng) %s\n", program_invocation_short_name, PACKAGE_VERSION);
	exit(fflush(stdout) || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void store(struct tool_option *option, int place)
{
	option->place = place;
	if (option->flag)
		*option->flag = true;
	if (option->number)
		*option->number = tool_number(spelling(option), optarg, option->min, option->max);
	if (option->text && (!*optarg || strlen(optarg) >= DAT_NAME_MAX_LENGTH))
		tool_refuse("%s takes 1 to %d characters", spelling(option),
			    DAT_NAME_MAX_LENGTH - 1);
	if (option->text)
		*option->text = optarg;
}

static void describe_to_getopt(char *letters, struct option *names)
{
	*names++ = (struct option){ "help", no_argument, NULL, HELP_KEY };
	*names++ = (struct option){ "version", no_argument, NULL, VERSION_KEY };
	for (int i = 0; i < MAX_OPTIONS && current->options[i].key; i++) {
		const struct tool_option *option = &current->options[i];

		if (option->long_name)
			*names++ = (struct option){ option->long_name, !!option->argument, NULL,
						    option->key };
		if (option->key >= TOOL_LONG_ONLY)
			continue;
		*letters++ = (char)option->key;
		if (option->argument)
			*letters++ = ':';
	}
}

int tool_parse(const struct tool_syntax *syntax, int argc, char **argv)
{
	char letters[2 * MAX_OPTIONS + 3] = "+:";
	struct option names[MAX_OPTIONS + 3] = { 0 };
	int key;

	setvbuf(stdout, NULL, _IOLBF, 0);
	current = syntax;
	describe_to_getopt(letters + 2, names);

	optind = 0;
	for (int place = 1; (key = getopt_long(argc, argv, letters, names, NULL)) >= 0; place++) {
		if (key == HELP_KEY) {
			tool_help(syntax);
			exit(EXIT_SUCCESS);
		}
		if (key == VERSION_KEY)
			tool_version();
		if (key == ':')
			tool_refuse("%s needs a value", spelling(find(optopt)));
		if (key == '?' && optopt > 0 && optopt < TOOL_LONG_ONLY && isgraph(optopt))
			tool_refuse("unknown option -%c", optopt);
		if (key == '?')
			tool_refuse("unknown option %s", argv[optind - 1]);
		store(find(key), place);
	}
	if (optind < argc && !syntax->takes_operands)
		tool_refuse("stray argument '%s'", argv[optind]);
	return optind;
}
