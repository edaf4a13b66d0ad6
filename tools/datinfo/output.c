/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing JSON, and text that is safe to show on a terminal. */
#include "datinfo.h"

#include <ctype.h>
#include <string.h>
#include <wchar.h>

enum {
	LAST_CHARACTER = 0x10ffff,
};

static int depth;
static bool after_value;

/* A name in dat.conf is any bytes, but JSON is Unicode: what is not UTF-8 becomes U+FFFD. */
static void quote(const char *text)
{
	putchar('"');
	for (size_t left = strlen(text), size; left; text += size, left -= size) {
		mbstate_t state = { 0 };
		wchar_t character;

		size = mbrtowc(&character, text, left, &state);
		if (size > left || character > LAST_CHARACTER) {
			fputs("\\ufffd", stdout);
			size = 1;
		} else if (character < ' ') {
			printf("\\u%04x", (unsigned)character);
		} else {
			printf("%s%.*s", character == '"' || character == '\\' ? "\\" : "",
			       (int)size, text);
		}
	}
	putchar('"');
}

static void begin_value(const char *key)
{
	if (depth)
		printf("%s\n%*s", after_value ? "," : "", 2 * depth, "");
	if (key) {
		quote(key);
		fputs(": ", stdout);
	}
	after_value = true;
}

void json_open(const char *key, char bracket)
{
	begin_value(key);
	putchar(bracket);
	depth++;
	after_value = false;
}

void json_close(char bracket)
{
	depth--;
	if (after_value)
		printf("\n%*s", 2 * depth, "");
	printf("%c%s", bracket, depth ? "" : "\n");
	after_value = true;
}

void json_string(const char *key, const char *text)
{
	begin_value(key);
	if (text)
		quote(text);
	else
		fputs("null", stdout);
}

void json_number(const char *key, long long number)
{
	begin_value(key);
	printf("%lld", number);
}

void json_unsigned(const char *key, unsigned long long number)
{
	begin_value(key);
	printf("%llu", number);
}

void json_bool(const char *key, bool value)
{
	begin_value(key);
	fputs(value ? "true" : "false", stdout);
}

static int printable(char c)
{
	return iscntrl((unsigned char)c) ? '?' : c;
}

void print_text(const char *text, int width)
{
	for (; *text; text++, width--)
		putchar(printable(*text));
	printf("%*s", MAX(width, 0), "");
}

void print_paragraph(const char *text)
{
	size_t column = 0;

	for (size_t length; *(text += strspn(text, " ")); text += length) {
		length = strcspn(text, " ");
		if (column && column + 1 + length > PAGE_WIDTH)
			column = (size_t)printf("\n    ") - 1;
		else if (column)
			column += (size_t)printf(" ");
		for (size_t i = 0; i < length; i++)
			putchar(printable(text[i]));
		column += length;
	}
	putchar('\n');
}
