/* SPDX-License-Identifier: BSD-2-Clause */
/* What connections cost while nothing happens on them, and what they do under limits. */
#include "particulars.h"

#include <sys/resource.h>

enum {
	CONNECTIONS = 32,
	ENDS = 2 * CONNECTIONS,
};

static int64_t service_time(const struct side *side)
{
	struct timespec used;
	clockid_t clock;

	EQUAL(pthread_getcpuclockid(core_of(side)->service.thread, &clock), 0);
	EQUAL(clock_gettime(clock, &used), 0);
	return used.tv_sec * DAPL_SECOND + used.tv_nsec;
}

static bool stays_asleep(void)
{
	int64_t before = service_time(a) + service_time(b);

	usleep(3 * DAPL_WATCHDOG_PERIOD / DAPL_US);
	return service_time(a) + service_time(b) == before;
}

/* Enough to touch every slot, and every page of the bulk rings or of the buffers for input. */
static void be_busy(void)
{
	for (int i = 0; i < SHM_SLOTS; i++) {
		size_t length = i % 8 ? 8 : BUFFER_SIZE / 2;

		exchange(a, b, length);
		exchange(b, a, length);
	}
}

LOCAL_TEST_EACH(an_idle_adapter_never_runs_and_its_polls_visit_nothing, PATHS)
{
	use_path(_i);
	connect_pair(a, b);
	be_busy();
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 0));
	EVENTUALLY(stays_asleep());
	expect_empty(a->recv_evd);
	EQUAL(soft_ia(core_of(a))->own.board->words[0], 0);
}

static const struct dapl_channel *channel_of(const struct side *side)
{
	return &soft_ia(core_of(side))->channel;
}

static bool stands_back_after_a_poll(const struct side *side)
{
	expect_empty(side->recv_evd);
	return channel_of(side)->state != DAPL_CHANNEL_WATCHING;
}

/* Were it doubted, each message of the next burst would wake the service thread. */
LOCAL_TEST_EACH(a_program_that_computes_between_bursts_is_believed_at_once, PATHS)
{
	use_path(_i);
	connect_pair(a, b);
	for (int burst = 0; burst < 4; burst++) {
		EVENTUALLY(stands_back_after_a_poll(a));
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
		OK(post(b, DAT_DTO_SEND, 0, 8, 2));
		expect_done(b, DAT_DTO_SEND, 8, 2);
		EVENTUALLY(channel_of(a)->state == DAPL_CHANNEL_WATCHING);
		usleep(2 * DAPL_LONGEST_SPIN / DAPL_US);
		expect_done(a, DAT_DTO_RECEIVE, 8, 1);
		expect_empty(a->recv_evd);
		EQUAL(channel_of(a)->doubt, 0);
	}
}

/* Whether it has polled through several ticks. By then it must no longer be distrusted. */
static bool polls_for_long(const struct side *side)
{
	struct dapl_ia *ia = core_of(side);

	for (int64_t end = dapl_now() + 8 * DAPL_FIRST_TICK; dapl_now() < end;)
		expect_empty(side->recv_evd);
	dapl_ia_lock(ia);
	bool lasted = channel_of(side)->ticks > 3;
	unsigned distrust = channel_of(side)->distrust;
	dapl_ia_unlock(ia);
	REQUIRE(!lasted || !distrust);
	return lasted;
}

/* Otherwise rare short bursts would add up, in a program that ends its long ones with a wait. */
LOCAL_TEST_EACH(a_program_that_keeps_polling_is_forgiven, PATHS)
{
	use_path(_i);
	connect_pair(a, b);
	EVENTUALLY(channel_of(a)->state == DAPL_CHANNEL_WATCHING);
	dapl_ia_lock(core_of(a));
	soft_ia(core_of(a))->channel.distrust = 16;
	soft_ia(core_of(a))->channel.ticks = 0;
	dapl_ia_unlock(core_of(a));
	EVENTUALLY(polls_for_long(a));
}

/* VmRSS is only an estimate. */
static size_t resident(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	char line[256] = "";

	if (ADDRESS_SANITIZER || THREAD_SANITIZER)
		skip("a sanitizer takes memory of its own");
	if (!file || getpagesize() > 4096)
		skip("this needs smaps_rollup, and small pages");
	while (strncmp(line, "Rss:", 4) != 0)
		REQUIRE(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line + 4, NULL, 10) * KIB;
}

static size_t address_space(void)
{
	return proc_status(getpid(), "VmSize:") * KIB;
}

/* A page that both ends map counts twice here, as it would once in each of two processes. */
LOCAL_TEST_EACH(an_idle_connection_gives_its_pages_back, PATHS)
{
	DAT_EP_HANDLE ends[CONNECTIONS][2];
	DAT_EP_ATTR attr = usual_attr();

	use_path(_i);
	connect_pair(a, b);
	be_busy();
	sleep_on_each_evd(a);
	sleep_on_each_evd(b);
	EVENTUALLY(stays_asleep());

	size_t memory = resident();
	size_t space = address_space();
	int descriptors = count_descriptors();

	attr.max_recv_dtos = attr.max_request_dtos = 1;
	for (int i = 0; i < CONNECTIONS; i++) {
		ends[i][0] = make_ep(a, attr);
		ends[i][1] = make_ep(b, attr);
		connect_eps(a, ends[i][0], b, ends[i][1]);
	}
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < CONNECTIONS; i++) {
			a->ep = ends[i][0];
			b->ep = ends[i][1];
			be_busy();
		}
		EVENTUALLY(resident() <= memory + ENDS * 32 * KIB);
	}
	REQUIRE(address_space() <= space + ENDS * MIB);
	EQUAL(count_descriptors(), descriptors + ENDS);

	for (int i = 0; i < CONNECTIONS; i++)
		OK(dat_ep_free(ends[i][i % 2]));
	EVENTUALLY(count_descriptors() == descriptors);
	EVENTUALLY(address_space() <= space + 2 * MIB);
}

/* Nothing acknowledges a response, so the adapter seems to have finished before the peer reads it.
 */
LOCAL_TEST(pages_that_a_slow_peer_reads_late_are_given_back)
{
	struct soft_frame frame;
	struct raw raw;

	raw_establish(&raw, b, SHM);
	fill(b->buffer->bytes, KIB, 1);
	raw_send_frame(&raw, (struct soft_frame){ .type = SOFT_READ,
						  .length = KIB,
						  .key = b->buffer->remote_key,
						  .address = address_in(b->buffer, 0) });
	EVENTUALLY(shm_ring_has_frame(&raw.ring));
	usleep(4 * DAPL_WATCHDOG_PERIOD / DAPL_US);

	const unsigned char *data = shm_ring_peek(&raw.ring, &frame);

	REQUIRE(holds(data, KIB, 1));
	shm_ring_consume(&raw.ring, &frame);
	shm_ring_publish(&raw.ring, 0);
	EVENTUALLY(is_zero(data, KIB));
}

LOCAL_TEST_EACH(a_datagram_connection_ends_with_its_second_handle, PATHS)
{
	use_path(_i);
	connect_datagram_pair(a, b);
	sleep_on_each_evd(a);
	sleep_on_each_evd(b);

	int descriptors = count_descriptors();

	OK(dat_ib_ud_ah_free(b->ep, &b->peer_ah));
	EVENTUALLY(stays_asleep());
	OK(post(b, DAT_DTO_RECEIVE, 0, KIB, 1));
	OK(post(a, DAT_IB_DTO_SEND_UD, 0, 8, 2));
	OK(dat_ib_ud_ah_free(a->ep, &a->peer_ah));
	expect_status(b->recv_evd, DAT_DTO_SUCCESS, 1);
	EVENTUALLY(count_descriptors() == descriptors - 2 && !count_rings());
}

/* The first limit leaves room for small rings. Under the second the adapter uses TCP. */
LOCAL_TEST_EACH(a_limit_on_file_size_costs_only_speed, 2)
{
	struct rlimit usual;

	EQUAL(getrlimit(RLIMIT_FSIZE, &usual), 0);

	struct rlimit low = { _i ? 8 * KIB : 100 * KIB, usual.rlim_max };

	EQUAL(setrlimit(RLIMIT_FSIZE, &low), 0);
	connect_pair(a, b);
	exchange(a, b, BUFFER_SIZE - 1);
	OK(post(b, DAT_DTO_RDMA_READ, 0, BUFFER_SIZE, 1));
	expect_done(b, DAT_DTO_RDMA_READ, BUFFER_SIZE, 1);
	EQUAL(count_rings(), _i ? 0 : 2);
	EQUAL(setrlimit(RLIMIT_FSIZE, &usual), 0);
}
