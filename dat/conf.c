/* SPDX-License-Identifier: BSD-2-Clause */
#include "conf.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum field {
	NAME,
	API,
	THREAD_SAFETY,
	DEFAULT,
	LIBRARY,
	PROVIDER_VERSION,
	IA_PARAMS,
	PLATFORM_PARAMS,
	FIELDS,
};

#define BLANKS " \t\f\v"
#define DIGITS "0123456789"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct fields {
	char *text[FIELDS];
	bool quoted[FIELDS];
	int count;
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Moves the field down over its opening quote. Returns what follows it, or NULL if unclosed. */
static char *unquote(char *field)
{
	char *to = field;

	for (char *from = field + 1; *from; from++) {
		if (*from == '"') {
			*to = '\0';
			return from + 1;
		}
		if (*from == '\\' && from[1])
			from++;
		*to++ = *from;
	}
	return NULL;
}

/* Returns what is wrong with the line, or NULL. */
static const char *split(char *at, struct fields *fields)
{
	for (at += strspn(at, BLANKS); *at && *at != '#'; at += strspn(at, BLANKS)) {
		char *field = at;
		bool quoted = *at == '"';

		if (starts_with(at, "\u201c") || starts_with(at, "\u201d"))
			return "typographic quote; use a plain \"";
		if (*at == '\'')
			return "single quote; use \"";
		at = quoted ? unquote(at) : at + strcspn(at, BLANKS "\"");
		if (!at)
			return "unclosed quote";
		if (!quoted && *at == '"')
			return "stray quote inside a field";
		if (!quoted && *at)
			*at++ = '\0';
		if (fields->count == FIELDS)
			return "more than eight fields; quote a field that holds a space";
		fields->quoted[fields->count] = quoted;
		fields->text[fields->count++] = field;
	}
	return NULL;
}

/* Returns what follows the number, or NULL. */
static const char *parse_number(const char *text, uint32_t *number)
{
	size_t length = strspn(text, DIGITS);

	if (length < 1 || length > 9)
		return NULL;
	for (*number = 0; length--; text++)
		*number = *number * 10 + (uint32_t)(*text - '0');
	return text;
}

static bool parse_version(const char *text, uint32_t *major, uint32_t *minor)
{
	text = parse_number(text, major);
	if (!text || *text != '.')
		return false;
	text = parse_number(text + 1, minor);
	return text && !*text;
}

/* Reads WORD or nonWORD. As in uDAPL 2.1, letters may follow. */
static bool parse_switch(const char *text, const char *word, bool *on)
{
	*on = !starts_with(text, "non");
	return starts_with(*on ? text : text + strlen("non"), word);
}

static bool is_provider_version(const char *text)
{
	const char *dot = strchr(text, '.');
	uint32_t major, minor;

	return dot && dot != text && parse_version(dot + 1, &major, &minor);
}

/* Taking `mlx5_0 2` as two fields would quietly open the wrong port. */
static bool port_is_loose(const struct fields *fields)
{
	const char *last = fields->text[PLATFORM_PARAMS];

	return last && !fields->quoted[IA_PARAMS] && !fields->quoted[PLATFORM_PARAMS] &&
	       !last[strspn(last, DIGITS)];
}

/* Words other than "fabric=NAME", "domain=NAME" and "local=shm" mean nothing to us. */
static void read_platform(char *platform, struct datr_entry *entry)
{
	char *rest = NULL;

	for (char *word = strtok_r(platform, BLANKS, &rest); word;
	     word = strtok_r(NULL, BLANKS, &rest)) {
		if (!entry->fabric && starts_with(word, DATR_FABRIC_WORD))
			entry->fabric = word + strlen(DATR_FABRIC_WORD);
		if (!entry->domain && starts_with(word, DATR_DOMAIN_WORD))
			entry->domain = word + strlen(DATR_DOMAIN_WORD);
		entry->local_shm |= strcasecmp(word, DATR_LOCAL_SHM_WORD) == 0;
	}
}

/* Returns what is wrong with the fields, or NULL. */
static const char *interpret(const struct fields *fields, struct datr_entry *entry)
{
	char *const *text = fields->text;
	bool is_default;

	if (fields->count < PLATFORM_PARAMS)
		return "too few fields for an entry; a comment starts with #";
	if (!*text[NAME] || strlen(text[NAME]) >= DAT_NAME_MAX_LENGTH)
		return "the IA name must have 1 to 255 bytes";

	bool kernel = starts_with(text[API], "k");

	if (!(kernel || starts_with(text[API], "u")) ||
	    !parse_version(text[API] + 1, &entry->major, &entry->minor))
		return "field 2 must be an API version such as u2.0";
	if (!parse_switch(text[THREAD_SAFETY], "threadsafe", &entry->thread_safe))
		return "field 3 must be threadsafe or nonthreadsafe";
	if (!parse_switch(text[DEFAULT], "default", &is_default))
		return "field 4 must be default or nondefault";
	if (!*text[LIBRARY])
		return "field 5 must name a library";
	if (!is_provider_version(text[PROVIDER_VERSION]))
		return "field 6 must be a provider version such as dapl.2.0";
	if (port_is_loose(fields))
		return "the device and port must be quoted together, as in \"ib0 0\"";

	entry->name = text[NAME];
	entry->library = text[LIBRARY];
	entry->params = text[IA_PARAMS];
	if (text[PLATFORM_PARAMS])
		read_platform(text[PLATFORM_PARAMS], entry);
	entry->disabled = kernel || !is_default;
	return NULL;
}

struct datr_conf_reader datr_conf_begin(char *text, size_t size)
{
	text[size] = '\0';
	return (struct datr_conf_reader){ .next = text, .end = text + size };
}

/* Terminates the next line, which LF, CRLF or CR may end, and returns its length. */
static size_t cut_line(struct datr_conf_reader *reader)
{
	char *start = reader->next;
	char *end = start;

	while (end < reader->end && *end != '\n' && *end != '\r')
		end++;
	reader->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
	reader->line++;
	*end = '\0';
	return (size_t)(end - start);
}

bool datr_conf_next(struct datr_conf_reader *reader, struct datr_entry *entry)
{
	while (reader->next < reader->end) {
		char *line = reader->next;
		size_t length = cut_line(reader);
		bool binary = strlen(line) != length;
		struct fields fields = { .count = 0 };

		/* Files that were joined with cat may have a byte order mark on any line. */
		if (starts_with(line, BYTE_ORDER_MARK))
			line += strlen(BYTE_ORDER_MARK);
		*entry = (struct datr_entry){ .line = reader->line };
		entry->fault =
			binary ? "NUL byte; save the file as UTF-8 text" : split(line, &fields);
		if (!entry->fault && !fields.count)
			continue;
		if (!entry->fault)
			entry->fault = interpret(&fields, entry);
		return true;
	}
	return false;
}

void datr_entry_key(const struct datr_entry *entry, DAT_PROVIDER_INFO *key)
{
	*key = (DAT_PROVIDER_INFO){ .dapl_version_major = entry->major,
				    .dapl_version_minor = entry->minor,
				    .is_thread_safe = entry->thread_safe ? DAT_TRUE : DAT_FALSE };
	snprintf(key->ia_name, sizeof(key->ia_name), "%s", entry->name);
}
