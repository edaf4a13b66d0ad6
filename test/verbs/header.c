/* SPDX-License-Identifier: BSD-2-Clause */
/* The cma datagram header is a promise to other versions, so its bytes are held here. */
#include "openib_cma/header.h"
#include "harness/runner.h"

#include <check.h>
#include <string.h>

static const uint8_t golden[] = {
	'D', 'U', 'D', 1, 1, 3, 0x12, 0x34, 5,    0xab, 0xcd, 0xef, 1, 2, 3,   4,   0,   0,
	0,   0,   0,   0, 0, 0, 0,    0,    0xff, 0xff, 10,   99,   0, 1, 'a', 'b', 'c',
};

START_TEST(the_layout_is_fixed)
{
	const struct cma_header header = {
		CMA_REQUEST,
		3,
		0x1234,
		5,
		0xabcdef,
		0x01020304,
		{ [10] = 0xff, 0xff, 10, 99, 0, 1 },
	};
	uint8_t message[CMA_MESSAGE_MAX] = { 0 };
	struct cma_header read;

	ck_assert_uint_eq(cma_header_write(message, &header, "abc"), sizeof(golden));
	ck_assert_mem_eq(message, golden, sizeof(golden));

	/* As it arrives: padded. */
	ck_assert(cma_header_read(&read, message, sizeof(message)));
	ck_assert(read.kind == header.kind && read.size == header.size && read.lid == header.lid &&
		  read.sl == header.sl && read.qpn == header.qpn && read.number == header.number);
	ck_assert_mem_eq(read.gid, header.gid, sizeof(read.gid));
}
END_TEST

START_TEST(a_truncated_message_is_refused)
{
	struct cma_header header;

	for (size_t length = 0; length < sizeof(golden); length++)
		ck_assert(!cma_header_read(&header, golden, length));
}
END_TEST

static const struct {
	size_t offset, size;
	uint8_t bytes[3];
} faults[] = {
	{ 0, 1, { 0 } },                /* magic */
	{ 3, 1, { 2 } },                /* version */
	{ 4, 1, { 0 } },                /* kind */
	{ 4, 1, { 4 } },                /* kind */
	{ 5, 1, { CMA_DATA_MAX + 1 } }, /* size */
	{ 8, 1, { 16 } },               /* service level */
	{ 9, 3, { 0, 0, 1 } },          /* the management queue pair */
	{ 9, 3, { 0xff, 0xff, 0xff } }, /* multicast */
};

START_TEST(a_bad_field_is_refused)
{
	uint8_t message[UINT8_MAX] = { 0 };
	struct cma_header header;

	memcpy(message, golden, sizeof(golden));
	memcpy(message + faults[_i].offset, faults[_i].bytes, faults[_i].size);
	ck_assert(!cma_header_read(&header, message, sizeof(message)));
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("cma header");
	TCase *tcase = tcase_create("header");

	tcase_add_test(tcase, the_layout_is_fixed);
	tcase_add_test(tcase, a_truncated_message_is_refused);
	tcase_add_loop_test(tcase, a_bad_field_is_refused, 0, sizeof(faults) / sizeof(faults[0]));
	tcase_set_timeout(tcase, 60);
	suite_add_tcase(suite, tcase);
	return run_suite(suite);
}
