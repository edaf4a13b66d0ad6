/* SPDX-License-Identifier: BSD-2-Clause */
/* What connections cost while nothing happens on them. */
#include "shm/shm.h"
#include "suite.h"

#include <unistd.h>

enum {
	CONNECTIONS = 100
};

/* Enough messages to touch every slot, and every page of the bulk rings. */
static void use_whole_rings(void)
{
	for (int i = 0; i < SHM_SLOTS; i++) {
		exchange(a, b, 4 * KIB);
		exchange(b, a, 4 * KIB);
	}
}

/* The processor time that the two service threads have used. */
static long service_activity(void)
{
	long nanoseconds = 0;

	for (int i = 0; i < 2; i++) {
		struct dapl_ep *ep = (i ? a : b)->ep;
		struct timespec used;
		clockid_t clock;

		EQUAL(pthread_getcpuclockid(ep->obj.ia->service.thread, &clock), 0);
		EQUAL(clock_gettime(clock, &used), 0);
		nanoseconds += used.tv_sec * DAPL_SECOND + used.tv_nsec;
	}
	return nanoseconds;
}

static bool stays_asleep(void)
{
	long before = service_activity();

	usleep(500 * MS);
	return service_activity() == before;
}

START_TEST(an_idle_adapter_never_runs)
{
	connect_pair(a, b);
	use_whole_rings();
	EVENTUALLY(stays_asleep());
}
END_TEST

static size_t resident_per_end(void)
{
	size_t resident;

	/* Both ends are in this process, so they share one mapping. */
	EQUAL(count_mappings("dapl-shm-link", &resident), 1);
	return resident + sizeof(struct shm_link);
}

START_TEST(an_idle_connection_gives_its_pages_back)
{
	size_t page = sysconf(_SC_PAGESIZE);

	connect_pair(a, b);
	for (int round = 0; round < 2; round++) {
		use_whole_rings();
		/* The rest of 64 KiB is for the endpoint's own queues. */
		EVENTUALLY(resident_per_end() <= DAPL_MAX(32 * KIB, 4 * page));
	}
}
END_TEST

static unsigned links_polled(void)
{
	struct shm_adapter *adapter = shm_adapter(((struct dapl_ep *)b->ep)->obj.ia);

	for (int i = 0; i < 100; i++)
		expect_empty(b->recv_evd);
	dapl_lock(&adapter->lock);
	unsigned count = adapter->polled_count;
	dapl_unlock(&adapter->lock);
	return count;
}

START_TEST(an_idle_connection_takes_one_descriptor_and_no_polling)
{
	DAT_EP_HANDLE ends[CONNECTIONS][2];

	connect_pair(a, b);
	exchange(a, b, 8);

	int descriptors = count_descriptors();

	for (int i = 0; i < CONNECTIONS; i++) {
		a->ep = ends[i][0] = make_ep(a, usual_attr());
		b->ep = ends[i][1] = make_ep(b, usual_attr());
		connect_eps(a, a->ep, b, b->ep);
		exchange(a, b, 8);
	}
	/* Each EVD that a wait has slept on has one too. */
	EVENTUALLY(count_descriptors() <= descriptors + 2 * CONNECTIONS + 8);
	EVENTUALLY(links_polled() == 0);
	for (int i = 0; i < CONNECTIONS; i++) {
		a->ep = ends[i][0];
		b->ep = ends[i][1];
		exchange(a, b, 8);
	}
}
END_TEST

void add_cost_tests(TCase *tcase)
{
	tcase_add_test(tcase, an_idle_adapter_never_runs);
	tcase_add_test(tcase, an_idle_connection_gives_its_pages_back);
	tcase_add_test(tcase, an_idle_connection_takes_one_descriptor_and_no_polling);
}
