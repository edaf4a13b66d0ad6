/* SPDX-License-Identifier: BSD-2-Clause */
/* The syntax of dat.conf, and finding the file. */
#include "suite.h"

#include "dat/catalog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HEAD "ia u2.0 nonthreadsafe default lib.so dapl.2.0 "
#define GOOD HEAD "\"ib0 0\" \"\""

static struct datr_catalog *catalog;

static void read_catalog(const char *override)
{
	static const char *const search[] = { "first", "second", NULL };
	const struct datr_places places = { search, "sys", "lib", NULL };
	const struct datr_settings settings = { .override = override };

	datr_catalog_free(catalog);
	catalog = datr_catalog_read(&settings, &places);
	ck_assert_ptr_nonnull(catalog);
}

static void check_good(const struct datr_entry *entry, const char *params)
{
	ck_assert_pstr_eq(entry->fault, NULL);
	ck_assert_str_eq(entry->name, "ia");
	ck_assert_str_eq(entry->library, "lib.so");
	ck_assert_str_eq(entry->params, params);
	ck_assert(entry->major == 2 && entry->minor == 0 && !entry->thread_safe &&
		  !entry->disabled);
}

static const struct {
	const char *text, *params;
	unsigned line;
} saved[] = {
	{ GOOD "\n", "ib0 0", 1 },
	{ GOOD, "ib0 0", 1 },
	{ "# a\r\n\r\n" GOOD "\r\n", "ib0 0", 3 },
	{ "# a\r\r" GOOD "\r", "ib0 0", 3 },
	{ "\xef\xbb\xbf" GOOD "\n", "ib0 0", 1 },
	{ "\xef\xbb\xbf# it's \"open\n" GOOD " # \"too\n", "ib0 0", 2 },
	{ " \tia\tu2.0\t\tnonthreadsafe\tdefault\tlib.so\tdapl.2.0\t\"ib0 0\"\t\"\"\t\n", "ib0 0",
	  1 },
	{ "ia U2.0 NONTHREADSAFE Default lib.so DAPL.2.0 \"IB0 0\" \"\"", "IB0 0", 1 },
	{ "\"ia\" \"u2.0\" nonthreadsafe defaults \"lib.so\" dapl.2.0 \"\" \"\"", "", 1 },
	{ HEAD "\"ib0 0\"\r\n", "ib0 0", 1 },
	{ HEAD "\"192.0.2.1\" \"\"", "192.0.2.1", 1 },
	{ HEAD "192.0.2.1", "192.0.2.1", 1 },
	{ HEAD "a#b", "a#b", 1 },
	{ HEAD "\"a \\\" \\\\ #\" \"\"", "a \" \\ #", 1 },
};

START_TEST(reads_files_as_saved)
{
	write_file("first", "%s", saved[_i].text);
	read_catalog(NULL);
	ck_assert_uint_eq(catalog->count, 1);
	check_good(&catalog->entries[0], saved[_i].params);
	ck_assert_uint_eq(catalog->entries[0].line, saved[_i].line);
}
END_TEST

static const struct {
	const char *text, *fault;
} bad[] = {
	{ "DAT configuration", "too few fields" },
	{ HEAD, "too few fields" },
	{ HEAD "\"ib0 0", "unclosed quote" },
	{ HEAD "\"ib0 0 \"\"", "unclosed quote" },
	{ GOOD "\"", "unclosed quote" },
	{ HEAD "\"ib0 0\\", "unclosed quote" },
	{ HEAD "ib0 0\" \"\"", "stray quote" },
	{ HEAD "\u201cib0 0\u201d", "typographic quote" },
	{ HEAD "'mlx5_0 2'", "single quote" },
	{ HEAD "ib0 0 \"\"", "more than eight" },
	{ HEAD "mlx5_0 2", "quoted together" },
	{ "\"\" u2.0 nonthreadsafe default l dapl.2.0 x", "IA name" },
	{ "ia 2.0 nonthreadsafe default l dapl.2.0 x", "field 2" },
	{ "ia u2 nonthreadsafe default l dapl.2.0 x", "field 2" },
	{ "ia u4294967298.0 nonthreadsafe default l dapl.2.0 x", "field 2" },
	{ "ia u2.0 nonthredsafe default l dapl.2.0 x", "field 3" },
	{ "ia u2.0 nonthreadsafe defualt l dapl.2.0 x", "field 4" },
	{ "ia u2.0 nonthreadsafe default \"\" dapl.2.0 x", "field 5" },
	{ "ia u2.0 nonthreadsafe default l \"ib0 0\" \"\"", "field 6" },
};

START_TEST(bad_line_costs_only_itself)
{
	write_file("first", GOOD "\n%s\n" GOOD, bad[_i].text);
	read_catalog(NULL);
	ck_assert_uint_eq(catalog->count, 3);
	check_good(&catalog->entries[0], "ib0 0");
	check_good(&catalog->entries[2], "ib0 0");
	ck_assert_uint_eq(catalog->entries[1].line, 2);
	ck_assert_ptr_nonnull(catalog->entries[1].fault);
	ck_assert_msg(strstr(catalog->entries[1].fault, bad[_i].fault), "%s",
		      catalog->entries[1].fault);
}
END_TEST

START_TEST(name_length_and_nul)
{
	write_file("first", "%0253d" GOOD "\n%0254d" GOOD "\n" HEAD "ib%c0\n", 0, 0, '\0');
	read_catalog(NULL);
	ck_assert_uint_eq(strlen(catalog->entries[0].name), 255);
	ck_assert_ptr_nonnull(strstr(catalog->entries[1].fault, "255 bytes"));
	ck_assert_ptr_nonnull(strstr(catalog->entries[2].fault, "NUL"));
}
END_TEST

START_TEST(size_limit)
{
	write_file("first", GOOD "%*s", (int)(DATR_CONF_MAX_BYTES - strlen(GOOD)), "");
	read_catalog(NULL);
	ck_assert_uint_eq(catalog->count, 1);
	write_file("first", " ");
	read_catalog(NULL);
	ck_assert_uint_eq(catalog->count, 0);
	ck_assert_ptr_nonnull(strstr(catalog->fault, "1 MiB"));
}
END_TEST

START_TEST(utf16_is_named)
{
	write_file("first", "\xff\xfei%ca%c", '\0', '\0');
	read_catalog(NULL);
	ck_assert_uint_eq(catalog->count, 0);
	ck_assert_ptr_nonnull(strstr(catalog->fault, "UTF-16"));
}
END_TEST

START_TEST(first_file_wins_even_if_unreadable)
{
	read_catalog(NULL);
	ck_assert(!*catalog->path && !*catalog->fault);
	write_file("second", GOOD);
	read_catalog(NULL);
	ck_assert_str_eq(catalog->path, "second");
	read_catalog("absent");
	ck_assert(*catalog->fault && !catalog->count);
	ck_assert_int_eq(mkdir("first", 0700), 0);
	read_catalog(NULL);
	ck_assert_str_eq(catalog->path, "first");
	ck_assert(*catalog->fault && !catalog->count);
}
END_TEST

START_TEST(alternates_agree_with_a_plain_search)
{
	unsigned seed = 1;

	for (int i = 0; i < 300; i++) {
		int bits = rand_r(&seed);

		write_file("first", "ia%d u%d.%d %sthreadsafe %sdefault l p.1.0 %s\n",
			   bits >> 8 & 7, bits & 1, bits >> 1 & 1, bits & 4 ? "non" : "",
			   bits & 24 ? "" : "non", bits & 96 ? "x" : "");
	}
	read_catalog(NULL);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *b = &catalog->entries[i];
		bool earlier = false;

		for (const struct datr_entry *a = catalog->entries; a < b; a++)
			earlier |= datr_entry_usable(a) && datr_entry_usable(b) &&
				   strcmp(a->name, b->name) == 0 && a->major == b->major &&
				   a->minor == b->minor && a->thread_safe == b->thread_safe;
		ck_assert(b->line == i + 1 && b->alternate == earlier);
	}
}
END_TEST

TCase *conf_tests(void)
{
	TCase *tests = tcase_create("conf");

	tcase_add_loop_test(tests, reads_files_as_saved, 0, ARRAY_SIZE(saved));
	tcase_add_loop_test(tests, bad_line_costs_only_itself, 0, ARRAY_SIZE(bad));
	tcase_add_test(tests, name_length_and_nul);
	tcase_add_test(tests, size_limit);
	tcase_add_test(tests, utf16_is_named);
	tcase_add_test(tests, first_file_wins_even_if_unreadable);
	tcase_add_test(tests, alternates_agree_with_a_plain_search);
	return tests;
}
