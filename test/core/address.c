/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/address.h"

#include "core/base.h"

START_TEST(qualifiers_fold_as_udapl_does)
{
	ck_assert_uint_eq(dapl_qualifier_port(45248), 45248);
	ck_assert_uint_eq(dapl_qualifier_port(65535), 65535);
	ck_assert_uint_eq(dapl_qualifier_port(100000), 37531);
	ck_assert_uint_ne(dapl_qualifier_port(UINT64_MAX), dapl_qualifier_port(UINT64_MAX - 1));
}
END_TEST

static const char *const loopback[] = {
	"lo 0",        "lo",          "127.0.0.1 0",  "127.0.0.1",    "\tlo\t0",
	"localhost 0", "127.0.0.0/8", "127.0.0.1/32", "127.0.0.0/31", "no-such-if,240.0.0.0/4,lo 0",
};

static const char *const nothing[] = {
	"",
	",",
	"no-such-if 0",
	"255.255.255.254 0",
	"127.0.0.2/31",
	"127.0.0.1/33",
	"127.0.0.1/",
	"127.0.0.1/8x",
	"/8",
	"lo/8",
};

START_TEST(params_name_loopback_in_any_form)
{
	union dapl_address address;

	ck_assert_uint_eq(dapl_address_of_params(&address, loopback[_i]), DAT_SUCCESS);
	ck_assert_int_eq(address.sa.sa_family, AF_INET);
	ck_assert_uint_eq(ntohl(address.in.sin_addr.s_addr), INADDR_LOOPBACK);
	ck_assert_uint_eq(dapl_address_port(&address), 0);
}
END_TEST

START_TEST(params_must_name_something_of_this_host)
{
	union dapl_address address;

	ck_assert_uint_eq(dapl_address_of_params(&address, nothing[_i]), DAPL_OPEN_NO_INTERFACE);
}
END_TEST

static bool means_this_host(uint32_t host)
{
	union dapl_address address = { .in = { AF_INET, .sin_addr = { htonl(host) } } };

	return dapl_address_means_this_host(&address);
}

START_TEST(only_loopback_and_zero_mean_this_host)
{
	union dapl_address six = { .in6 = { AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT } };

	ck_assert(means_this_host(0x7f000101));
	ck_assert(means_this_host(0));
	ck_assert(!means_this_host(0x0100007f));
	ck_assert(dapl_address_means_this_host(&six));
	/* Its flow label, which is zero, lies where an IPv4 address would. */
	six.in6.sin6_addr.s6_addr[0] = 0xfd;
	ck_assert(!dapl_address_means_this_host(&six));
}
END_TEST

START_TEST(bounds_checks_do_not_wrap)
{
	ck_assert(dapl_within(100, 50, 100, 50));
	ck_assert(dapl_within(150, 0, 100, 50));
	ck_assert(!dapl_within(99, 1, 100, 50));
	ck_assert(!dapl_within(101, 50, 100, 50));
	ck_assert(!dapl_within(UINT64_MAX, 102, 100, 50));
	ck_assert(!dapl_within(110, UINT64_MAX, 100, 50));
}
END_TEST

TCase *address_tests(void)
{
	TCase *tests = tcase_create("address");

	tcase_add_test(tests, qualifiers_fold_as_udapl_does);
	tcase_add_loop_test(tests, params_name_loopback_in_any_form, 0, ARRAY_SIZE(loopback));
	tcase_add_loop_test(tests, params_must_name_something_of_this_host, 0, ARRAY_SIZE(nothing));
	tcase_add_test(tests, only_loopback_and_zero_mean_this_host);
	tcase_add_test(tests, bounds_checks_do_not_wrap);
	return tests;
}
