/* SPDX-License-Identifier: BSD-2-Clause */
/* Listing entries, choosing one, and the life of its provider. */
#include "suite.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <string.h>

#define NOT_FOUND(subtype) DAT_ERROR(DAT_PROVIDER_NOT_FOUND, subtype)

START_TEST(listing)
{
	DAT_PROVIDER_INFO info[4];
	DAT_PROVIDER_INFO *list[] = { &info[0], &info[1], &info[2], &info[3] };
	DAT_COUNT count = 0;

	add_mock("z", "");
	add_line("hidden u2.0 nonthreadsafe nondefault", "l", "");
	add_line("kernel k2.0 nonthreadsafe default", "l", "");
	add_line("a u1.2 threadsafe default", "l", "");
	add_mock("z", "");
	add_mock("m", "");

	ck_assert_uint_eq(dat_registry_list_providers(4, &count, list), DAT_SUCCESS);
	ck_assert_int_eq(count, 3);
	ck_assert_str_eq(info[0].ia_name, "z");
	ck_assert_str_eq(info[1].ia_name, "a");
	ck_assert_str_eq(info[2].ia_name, "m");
	ck_assert(info[1].dapl_version_major == 1 && info[1].dapl_version_minor == 2 &&
		  info[1].is_thread_safe && !info[0].is_thread_safe);

	list[2] = NULL;
	ck_assert_uint_eq(dat_registry_list_providers(2, &count, list), DAT_SUCCESS);
	ck_assert_int_eq(count, 2);
	ck_assert_uint_eq(dat_registry_list_providers(0, &count, NULL), DAPL_BAD_ARG(1));
	ck_assert_int_eq(count, 3);
	ck_assert_uint_eq(dat_registry_list_providers(4, NULL, list), DAPL_BAD_ARG(2));
	ck_assert_uint_eq(dat_registry_list_providers(4, &count, NULL), DAPL_BAD_ARG(3));
	ck_assert_uint_eq(dat_registry_list_providers(4, &count, list), DAPL_BAD_ARG(3));
}
END_TEST

static const struct {
	char *name;
	DAT_UINT32 major, minor;
	DAT_BOOLEAN thread_safe;
	DAT_RETURN ret;
	const char *chosen;
} matches[] = {
	{ "both", 2, 0, DAT_FALSE, DAT_SUCCESS, "unsafe" },
	{ "both", 2, 0, DAT_TRUE, DAT_SUCCESS, "safe" },
	{ "later", 2, 0, DAT_FALSE, DAT_SUCCESS, "2.1" },
	{ "later", 2, 2, DAT_FALSE, NOT_FOUND(DAT_MINOR_NOT_FOUND), NULL },
	{ "later", 1, 2, DAT_FALSE, NOT_FOUND(DAT_MAJOR_NOT_FOUND), NULL },
	{ "twice", 2, 0, DAT_FALSE, DAT_SUCCESS, "second" },
	{ "twice", 2, 0, DAT_TRUE, NOT_FOUND(DAT_THREAD_SAFETY_NOT_FOUND), NULL },
	{ "BOTH", 2, 0, DAT_FALSE, NOT_FOUND(DAT_NAME_NOT_REGISTERED), NULL },
	{ "hidden", 2, 0, DAT_FALSE, NOT_FOUND(DAT_NAME_NOT_REGISTERED), NULL },
	{ "absent", 2, 0, DAT_FALSE, NOT_FOUND(DAT_NO_SUBTYPE), NULL },
	{ "libc", 2, 0, DAT_FALSE, NOT_FOUND(DAT_NO_SUBTYPE), NULL },
	{ "refuses", 2, 0, DAT_FALSE, NOT_FOUND(DAT_NO_SUBTYPE), NULL },
	{ "fails", 2, 0, DAT_FALSE, 0x80030003, NULL },
};

START_TEST(matching)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
	DAT_IA_ATTR attr;

	add_line("both u2.0 threadsafe default", mock_library, "safe");
	add_mock("both", "unsafe");
	add_line("later u2.1 threadsafe default", mock_library, "2.1");
	add_line("twice u2.0 nonthreadsafe default", "libabsent.so", "first");
	add_mock("twice", "second");
	add_mock("twice", "third");
	add_line("hidden u2.0 nonthreadsafe nondefault", mock_library, "");
	add_line("absent u2.0 nonthreadsafe default", "libabsent.so", "");
	add_line("libc u2.0 nonthreadsafe default", "libc.so.6", "");
	add_mock("refuses", "refuse");
	add_mock("fails", "fail 0x80030003");

	ck_assert_uint_eq(dat_ia_openv(matches[_i].name, 8, &evd, &ia, matches[_i].major,
				       matches[_i].minor, matches[_i].thread_safe),
			  matches[_i].ret);
	if (matches[_i].chosen) {
		ck_assert_uint_eq(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL),
				  DAT_SUCCESS);
		ck_assert_str_eq(attr.adapter_name, matches[_i].chosen);
		must_close(ia);
	}
	ck_assert(!mock_is_loaded());
	must_close(must_open("both"));
}
END_TEST

START_TEST(bad_arguments)
{
	char name[DAT_NAME_MAX_LENGTH + 1] = "";
	DAT_IA_HANDLE ia;

	add_mock("a", "");
	memset(name, 'a', DAT_NAME_MAX_LENGTH);
	ck_assert_uint_eq(try_open(NULL, &ia), DAPL_BAD_ARG(1));
	ck_assert_uint_eq(try_open(name, &ia), DAPL_BAD_ARG(1));
	ck_assert_uint_eq(try_open(name + 1, &ia), NOT_FOUND(DAT_NAME_NOT_REGISTERED));
	ck_assert_uint_eq(try_open("a", NULL), DAPL_BAD_HANDLE(IA));
	ck_assert_uint_eq(dat_ia_open("a", 8, NULL, &ia), DAPL_BAD_ARG(3));
	ck_assert(!mock_is_loaded());
}
END_TEST

START_TEST(provider_lasts_while_used)
{
	DAT_PROVIDER_INFO info = { "a", 2, 0, DAT_FALSE };
	DAT_PROVIDER table = { .device_name = "a" };

	add_mock("a", "");
	add_mock("b", "");

	DAT_IA_HANDLE first = must_open("a"), second = must_open("a"), other = must_open("b");

	ck_assert_uint_eq(DAT_GET_TYPE(dat_registry_add_provider(&table, &info)),
			  DAT_PROVIDER_ALREADY_REGISTERED);
	must_close(first);
	ck_assert_uint_eq(dat_ia_close(second, DAT_CLOSE_GRACEFUL_FLAG), DAPL_BAD_STATE(IA_IN_USE));
	ck_assert_uint_eq(DAT_GET_TYPE(dat_registry_remove_provider(&table, &info)),
			  DAT_PROVIDER_IN_USE);
	must_close(second);
	ck_assert_uint_eq(DAT_GET_TYPE(dat_registry_remove_provider(&table, &info)),
			  DAT_PROVIDER_NOT_FOUND);
	ck_assert(mock_is_loaded());
	must_close(other);
	ck_assert(!mock_is_loaded());
	ck_assert_uint_eq(dat_registry_add_provider(NULL, &info), DAPL_BAD_ARG(1));
	ck_assert_uint_eq(dat_registry_remove_provider(&table, NULL), DAPL_BAD_ARG(2));
}
END_TEST

START_TEST(query_only_open)
{
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;

	add_mock("a", "");
	add_mock("fails", "fail 7");
	ck_assert_uint_eq(dat_ib_open_query("fails", &ia, 0, NULL, 0, NULL), 7);
	ck_assert(!mock_is_loaded());
	ck_assert_uint_eq(dat_ib_open_query(NULL, &ia, 0, NULL, 0, NULL),
			  DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_ARG3));
	ck_assert_uint_eq(dat_ib_open_query("a", &ia, 0, NULL, 0, NULL), DAT_SUCCESS);

	DAT_IA_HANDLE full = must_open("a");
	DAT_PROVIDER *stale = DAT_HANDLE_TO_PROVIDER(ia);

	ck_assert_uint_eq(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), DAPL_BAD_HANDLE(IA));
	ck_assert_uint_eq(dat_ib_close_query(full), DAPL_BAD_HANDLE(IA));
	ck_assert_uint_eq(dat_ib_close_query(NULL), DAPL_BAD_HANDLE(IA));
	ck_assert_uint_eq(dat_ib_close_query(ia), DAT_SUCCESS);
	ck_assert_uint_eq(dat_ib_close_query(&stale), DAPL_BAD_HANDLE(IA));
	must_close(full);
	ck_assert(!mock_is_loaded());
}
END_TEST

static const struct {
	const char *first, *second;
	DAT_HA_RELATIONSHIP verdict;
} relations[] = {
	{ "related 1", "related 1", DAT_HA_TRUE },
	{ "related 0", "related 0", DAT_HA_FALSE },
	{ "related 1", "related 0", DAT_HA_CONFLICTING },
	{ "", "related 1", DAT_HA_TRUE },
	{ "related 0", "", DAT_HA_FALSE },
	{ "", "", DAT_HA_UNKNOWN },
};

START_TEST(related_providers)
{
	DAT_HA_RELATIONSHIP verdict = DAT_HA_EXTENSION_BASE;

	add_mock("a", relations[_i].first);
	add_mock("b", relations[_i].second);
	ck_assert_uint_eq(dat_registry_providers_related("a", "b", &verdict), DAT_SUCCESS);
	ck_assert_int_eq(verdict, relations[_i].verdict);
	ck_assert_uint_eq(dat_registry_providers_related("a", "c", &verdict),
			  NOT_FOUND(DAT_NAME_NOT_REGISTERED));
	ck_assert_uint_eq(dat_registry_providers_related("a", "b", NULL), DAPL_BAD_ARG(3));
	ck_assert(!mock_is_loaded());
}
END_TEST

START_TEST(error_strings)
{
	const char *major = NULL, *minor = NULL;

	for (DAT_RETURN type = 0; type <= DAT_COMM_NOT_SUPPORTED; type += DAT_ABORT)
		ck_assert_uint_eq(dat_strerror(type, &major, NULL), DAT_SUCCESS);
	for (DAT_RETURN subtype = 0; subtype <= DAT_THREAD_SAFETY_NOT_FOUND; subtype++)
		ck_assert_uint_eq(dat_strerror(subtype, &major, &minor), DAT_SUCCESS);

	ck_assert_uint_eq(dat_strerror(DAPL_BAD_STATE(EP_EVD_RECV), &major, &minor), DAT_SUCCESS);
	ck_assert_str_eq(major, "DAT_INVALID_STATE");
	ck_assert_str_eq(minor, "DAT_INVALID_STATE_EP_EVD_RECV");
	ck_assert_uint_eq(dat_strerror(DAT_NOT_IMPLEMENTED, &major, &minor), DAT_SUCCESS);
	ck_assert_str_eq(minor, "");
	ck_assert_uint_eq(dat_strerror(0x180001, &major, &minor), DAT_INVALID_PARAMETER);
	ck_assert_str_eq(major, "unknown error");
	ck_assert_str_eq(minor, "");
	ck_assert_uint_eq(dat_strerror(DAT_ABORT | 104, &major, &minor), DAT_INVALID_PARAMETER);
	ck_assert_str_eq(minor, "unknown minor error");
	ck_assert_uint_eq(dat_strerror(0, NULL, NULL), DAT_INVALID_PARAMETER);
}
END_TEST

TCase *open_tests(void)
{
	TCase *tests = tcase_create("open");

	tcase_add_test(tests, listing);
	tcase_add_loop_test(tests, matching, 0, ARRAY_SIZE(matches));
	tcase_add_test(tests, bad_arguments);
	tcase_add_test(tests, provider_lasts_while_used);
	tcase_add_test(tests, query_only_open);
	tcase_add_loop_test(tests, related_providers, 0, ARRAY_SIZE(relations));
	tcase_add_test(tests, error_strings);
	return tests;
}
