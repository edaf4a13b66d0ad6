/* SPDX-License-Identifier: BSD-2-Clause */
/* The message, byte for byte, and what uDAPL 2.1 is known to send amiss. */
#include "handshake/unit.h"
#include "openib_common/wire.h"

#include <string.h>

/* clang-format off */
static const uint8_t sample_bytes[WIRE_HEADER_SIZE + 3] = {
	[0] = 0, 9,
	[2] = 0, 1,
	[4] = 0x12, 0x34,
	[6] = 0x56, 0x78,
	[8] = 0, 0x0a, 0x0b, 0x0c,
	[12] = 0, 0x1a, 0x1b, 0x1c,
	[16] = 0, 3,
	[20] = 0x21, 0x22, 0x23, 0x24,
	[24] = 0x31, 0x32, 0x33, 0x34,
	[28] = 4, 0x41, 0x42, 7, 3,
	[38] = 0x51, 0x52, 0, 0x53, 0x54, 0x55, 0xfe, 0x80, [59] = 1, [63] = 2,
	[66] = 0x61, 0x62, 0, 0x63, 0x64, 0x65, 0xfe, 0x80, [87] = 2, [91] = 4,
	[94] = 0, 2, [115] = 3,
	[120] = 'n', 'g', 1, 1, 0, 0x71, 0x72, 0x73, 0x80, 0x01, 1, 0, 0, 0x31, 0x32, 0x33,
	[148] = 'a', 'b', 'c',
};
/* clang-format on */

static const struct wire_message sample = {
	.op = WIRE_REQ,
	.source_port = 0x1234,
	.dest_port = 0x5678,
	.source_qpn = 0x0a0b0c,
	.dest_qpn = 0x1a1b1c,
	.source_id = 0x21222324,
	.dest_id = 0x31323334,
	.reads_in = 4,
	.source_port_high = 0x41,
	.dest_port_high = 0x42,
	.retransmissions = 7,
	.mtu = 3,
	.source = { 0, 0x5152, 0x535455, { 0xfe, 0x80, [15] = 1 }, WIRE_QP_RC },
	.dest = { 0, 0x6162, 0x636465, { 0xfe, 0x80, [15] = 2 }, WIRE_QP_UD },
	.alternate = { .lid = 2, .gid = { [15] = 3 } },
	.extension = { true, true, 0x8001, 0x717273, 0x313233 },
	.size = 3,
	.data = "abc",
};

static uint8_t bytes[512];
static struct wire_message message;

static void load_sample(void)
{
	memset(bytes, 0, sizeof(bytes));
	memcpy(bytes, sample_bytes, sizeof(sample_bytes));
}

START_TEST(encoding_matches_the_layout)
{
	memset(bytes, 0xee, sizeof(bytes));
	ck_assert_uint_eq(wire_encode(&sample, false, bytes), sizeof(sample_bytes));
	ck_assert_mem_eq(bytes, sample_bytes, sizeof(sample_bytes));
	ck_assert_mem_eq(wire_rtu, "\x00\x09\x00\x05", 4);
	ck_assert_mem_eq(wire_disconnect, "\x00\x00\xde\xad", 4);
}
END_TEST

START_TEST(decoding_loses_nothing)
{
	ck_assert(wire_decode_datagram(&message, sample_bytes, sizeof(sample_bytes)));
	ck_assert_uint_eq(wire_encode(&message, false, bytes), sizeof(sample_bytes));
	ck_assert_mem_eq(bytes, sample_bytes, sizeof(sample_bytes));
}
END_TEST

START_TEST(an_extension_copied_into_an_answer_is_ignored)
{
	load_sample();
	bytes[3] = WIRE_REP;
	ck_assert(wire_decode_datagram(&message, bytes, sizeof(sample_bytes)));
	ck_assert(!message.extension.present && !message.extension.psn);
}
END_TEST

START_TEST(scm_carries_a_sockaddr_in_as_its_destination)
{
	union dapl_address address = {
		.in = { AF_INET, htons(0x0102), { htonl(0x0a630001) }, { 0 } }
	};
	const uint8_t rest[26] = { 1, 2, 10, 99, 0, 1 };
	const sa_family_t family = AF_INET;

	message = sample;
	message.dest = wire_block_of_address(&address);
	wire_encode(&message, false, bytes);
	ck_assert_mem_eq(bytes + 64, &family, 2);
	ck_assert_mem_eq(bytes + 66, rest, sizeof(rest));
}
END_TEST

static const struct {
	size_t offset;
	uint8_t value;
} flaws[] = {
	{ 1, 5 },                         /* version */
	{ 3, 0 },                         /* op */
	{ 3, 9 },  { 2, 1 },  { 17, 69 }, /* size */
	{ 16, 1 }, { 32, 6 },             /* MTU */
	{ 40, 1 },                        /* QPN */
	{ 63, 3 },                        /* QP type */
};

START_TEST(a_field_out_of_range_voids_the_message)
{
	bytes[flaws[_i].offset] = flaws[_i].value;
	ck_assert(!wire_decode_datagram(&message, bytes, WIRE_MAX_DATAGRAM));
	ck_assert_int_eq(wire_decode_stream(&message, bytes, sizeof(sample_bytes)), WIRE_MALFORMED);
}
END_TEST

START_TEST(a_request_must_be_whole_and_no_longer_than_allowed)
{
	for (size_t length = 0; length < sizeof(bytes); length++)
		ck_assert_int_eq(wire_decode_datagram(&message, bytes, length),
				 length >= sizeof(sample_bytes) && length <= 216);
}
END_TEST

START_TEST(a_stale_size_is_cut_to_the_datagram)
{
	bytes[3] = (uint8_t)_i;
	ck_assert(wire_decode_datagram(&message, bytes, WIRE_HEADER_SIZE));
	ck_assert_uint_eq(message.size, 0);
}
END_TEST

START_TEST(a_later_version_is_accepted)
{
	bytes[1] = 10;
	ck_assert(wire_decode_datagram(&message, bytes, sizeof(sample_bytes)));
}
END_TEST

START_TEST(a_stream_is_reassembled)
{
	for (size_t length = 0; length < sizeof(sample_bytes); length++)
		ck_assert_int_eq(wire_decode_stream(&message, bytes, length), WIRE_INCOMPLETE);
	ck_assert_int_eq(wire_decode_stream(&message, bytes, 151), 151);
	ck_assert_mem_eq(message.data, "abc", 3);
}
END_TEST

START_TEST(a_second_try_has_two_bytes_too_many)
{
	memmove(bytes + 150, bytes + 148, 3);
	ck_assert_int_eq(wire_decode_stream(&message, bytes, 153), 153);
	ck_assert_mem_eq(message.data, "abc", 3);
	ck_assert(!wire_wants_padding(&message));
	ck_assert_int_eq(wire_decode_stream(&message, bytes, 154), WIRE_MALFORMED);
}
END_TEST

START_TEST(what_follows_a_reply_is_not_padding)
{
	bytes[3] = WIRE_REP;
	ck_assert_int_eq(wire_decode_stream(&message, bytes, 155), 151);
	ck_assert_mem_eq(message.data, "abc", 3);
}
END_TEST

START_TEST(an_old_peer_pads_and_sends_no_mtu)
{
	ck_assert_uint_eq(wire_encode(&sample, true, bytes), 153);
	ck_assert_mem_eq(bytes + 148, "\0\0abc", 5);
	bytes[1] = 7;
	ck_assert_int_eq(wire_decode_stream(&message, bytes, 151), WIRE_INCOMPLETE);
	ck_assert_int_eq(wire_decode_stream(&message, bytes, 153), 153);
	ck_assert_mem_eq(message.data, "abc", 3);
	ck_assert(wire_wants_padding(&message));
	ck_assert_uint_eq(message.mtu, 0);
}
END_TEST

TCase *layout_tests(void)
{
	TCase *tests = tcase_create("layout");

	tcase_add_checked_fixture(tests, load_sample, NULL);
	tcase_add_test(tests, encoding_matches_the_layout);
	tcase_add_test(tests, decoding_loses_nothing);
	tcase_add_test(tests, an_extension_copied_into_an_answer_is_ignored);
	tcase_add_test(tests, scm_carries_a_sockaddr_in_as_its_destination);
	tcase_add_loop_test(tests, a_field_out_of_range_voids_the_message, 0, ARRAY_SIZE(flaws));
	tcase_add_test(tests, a_request_must_be_whole_and_no_longer_than_allowed);
	tcase_add_loop_test(tests, a_stale_size_is_cut_to_the_datagram, WIRE_REP, WIRE_DREP + 1);
	tcase_add_test(tests, a_later_version_is_accepted);
	tcase_add_test(tests, a_stream_is_reassembled);
	tcase_add_test(tests, a_second_try_has_two_bytes_too_many);
	tcase_add_test(tests, what_follows_a_reply_is_not_padding);
	tcase_add_test(tests, an_old_peer_pads_and_sends_no_mtu);
	return tests;
}
