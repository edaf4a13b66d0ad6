/* SPDX-License-Identifier: BSD-2-Clause */
/* The limits that batch systems set: on descriptors, on file size and on address space. */
#include "harness/entries.h"
#include "suite.h"

#include <fcntl.h>
#include <sys/resource.h>

/* Returns the previous soft limit. */
static rlim_t set_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	EQUAL(getrlimit(resource, &limit), 0);

	rlim_t previous = limit.rlim_cur;

	limit.rlim_cur = value;
	EQUAL(setrlimit(resource, &limit), 0);
	return previous;
}

static void make_endpoints(void)
{
	side_listen(a);
	side_listen(b);
	a->ep = make_ep(a, usual_attr());
	b->ep = make_ep(b, usual_attr());
}

static void expect_as_new(void)
{
	DAT_EP_PARAM deeper = { .ep_attr.max_recv_dtos = 2 * DEPTH };

	EQUAL(state_of(a->ep), DAT_EP_STATE_UNCONNECTED);
	expect_empty(a->connect_evd);
	expect_empty(a->recv_evd);
	OK(dat_ep_modify(a->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &deeper));
}

/* The receive was posted before the call that failed. */
static void expect_receive_kept(void)
{
	OK(post(b, DAT_DTO_SEND, 0, 8, 1));
	expect_done(a, DAT_DTO_RECEIVE, 8, 7);
}

REMOTE_TEST(a_connect_that_fails_at_once_leaves_the_endpoint_as_it_was)
{
	make_endpoints();
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 7));

	rlim_t usual = set_limit(RLIMIT_NOFILE, 0);
	DAT_RETURN ret = connect_to(a->ep, b, b->qualifier);

	set_limit(RLIMIT_NOFILE, usual);
	if (ret == DAT_SUCCESS && !is_software_adapter())
		skip("this provider connects without a new descriptor");
	FAILS(ret, INSUFFICIENT_RESOURCES);
	expect_as_new();
	connect_pair(a, b);
	expect_receive_kept();
}

/* An accept need not take a descriptor. If it does, it fails at once or with an event. */
REMOTE_TEST(an_accept_that_fails_at_once_can_be_made_again)
{
	make_endpoints();
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 7));
	start_connect(b->ep, a);

	DAT_CR_HANDLE cr = expect_request(a);

	BAD_ARG(dat_cr_accept(cr, a->ep, 1, NULL), 4);
	expect_as_new();

	rlim_t usual = set_limit(RLIMIT_NOFILE, 0);
	DAT_RETURN ret = dat_cr_accept(cr, a->ep, 0, NULL);

	set_limit(RLIMIT_NOFILE, usual);
	if (ret != DAT_SUCCESS) {
		FAILS(ret, INSUFFICIENT_RESOURCES);
		expect_as_new();
		OK(dat_cr_accept(cr, a->ep, 0, NULL));
	}
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_receive_kept();
}

static bool is_shortage(DAT_RETURN ret)
{
	if (ret != DAT_SUCCESS)
		FAILS(ret, INSUFFICIENT_RESOURCES);
	return ret != DAT_SUCCESS;
}

static bool try_to_send(struct side *from, struct side *to)
{
	OK(post(to, DAT_DTO_RECEIVE, 0, BUFFER_SIZE, 1));
	OK(post(from, DAT_DTO_SEND, 0, BUFFER_SIZE - 1, 2));
	return DTO(next_event(from->request_evd)).status == DAT_DTO_SUCCESS &&
	       DTO(next_event(to->recv_evd)).status == DAT_DTO_SUCCESS;
}

/* A shortage may show at any step. Each must then end with an error, and none may hang. */
static bool try_to_use(struct side *client, struct side *server)
{
	DAT_EVENT event;

	/* A ucm server may be unable even to refuse, and then the connect times out. */
	if (is_shortage(dat_ep_connect(client->ep, server->limits.ia_address_ptr, server->qualifier,
				       event_timeout / 2, 0, NULL, 0, 0)))
		return false;
	EVENTUALLY(dat_evd_dequeue(server->cr_evd, &event) == DAT_SUCCESS ||
		   dat_evd_dequeue(client->connect_evd, &event) == DAT_SUCCESS);
	if (event.event_number != DAT_CONNECTION_REQUEST_EVENT)
		return false;
	if (is_shortage(dat_cr_accept(ARRIVAL(event).cr_handle, server->ep, 0, NULL))) {
		OK(dat_cr_reject(ARRIVAL(event).cr_handle, 0, NULL));
		return false;
	}
	return next_event(client->connect_evd).event_number == DAT_CONNECTION_EVENT_ESTABLISHED &&
	       next_event(server->connect_evd).event_number == DAT_CONNECTION_EVENT_ESTABLISHED &&
	       try_to_send(client, server) && try_to_send(server, client);
}

static void expect_limit_named(const char *name)
{
	const char *log = captured_stderr();

	if (!strstr(log, name))
		FAIL("the failure did not name %s: \"%s\"", name, log);
}

/* Side a is under the limit. It must work or name the limit, and recover once the limit is gone. */
static void use_under_limit(bool active, int resource, rlim_t value, const char *name)
{
	rlim_t usual = set_limit(resource, value);
	bool worked = active ? try_to_use(a, b) : try_to_use(b, a);

	set_limit(resource, usual);
	if (!worked && is_software_adapter())
		expect_limit_named(name);
	side_close(b);
	OK(dat_ep_free(a->ep));
	drain(a->connect_evd);
	drain(a->recv_evd);
	drain(a->request_evd);
	a->ep = NULL;
	connect_pair(a, b);
	exchange(a, b, BUFFER_SIZE);
}

static const size_t file_sizes[] = { 0, 4 * KIB, 100 * KIB, 10 * MIB };

/* The program writes no file, so SIGXFSZ must not kill it. */
REMOTE_TEST_EACH(a_limit_on_file_size_is_met_or_named, 2 * COUNT_OF(file_sizes))
{
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia = NULL;

	setenv("DAPL_CONNECT_GRACE_MS", "20", 1);
	capture_stderr();

	rlim_t usual = set_limit(RLIMIT_FSIZE, file_sizes[_i / 2]);
	DAT_RETURN ret = dat_ia_open(ia_name, 8, &async_evd, &ia);

	set_limit(RLIMIT_FSIZE, usual);
	if (is_shortage(ret))
		expect_limit_named("ulimit -f");
	else
		OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	make_endpoints();
	use_under_limit(_i % 2, RLIMIT_FSIZE, file_sizes[_i / 2], "ulimit -f");
}

static size_t address_space(void)
{
	if (ADDRESS_SANITIZER || THREAD_SANITIZER)
		skip("a sanitizer takes address space of its own");
	return proc_status(getpid(), "VmSize:") * KIB;
}

static const size_t headrooms[] = { 0, 64 * KIB, 512 * KIB, 4 * MIB };

REMOTE_TEST_EACH(a_limit_on_address_space_is_met_or_named, 2 * COUNT_OF(headrooms))
{
	setenv("DAPL_CONNECT_GRACE_MS", "20", 1);
	capture_stderr();
	make_endpoints();
	use_under_limit(_i % 2, RLIMIT_AS, address_space() + headrooms[_i / 2], "ulimit -v");
}

static void add_peer(struct side *peer, bool active)
{
	*peer = (struct side){ .host = b->host };
	a->ep = NULL;
	connect_pair(active ? a : peer, active ? peer : a);
	exchange(a, peer, BUFFER_SIZE - 1);
	exchange(peer, a, BUFFER_SIZE - 1);
}

/* Each peer is an adapter of its own. The first two let the allocator make its arenas. */
REMOTE_TEST(a_peer_costs_a_mebibyte_of_address_space_and_one_descriptor)
{
	enum {
		FIRST = 2,
		MEASURED = 8
	};
	struct side peers[FIRST + MEASURED];

	if (!is_software_adapter())
		skip("the driver decides what a connection costs");
	for (int i = 0; i < FIRST; i++)
		add_peer(&peers[i], i % 2);
	sleep_on_each_evd(a);

	size_t space = address_space();
	int descriptors = count_entries("/proc/self/fd");

	for (int i = FIRST; i < COUNT_OF(peers); i++)
		add_peer(&peers[i], i % 2);
	if (address_space() > space + MEASURED * MIB)
		FAIL("a peer took %zu KiB", (address_space() - space) / MEASURED / KIB);
	EVENTUALLY(count_entries("/proc/self/fd") <= descriptors + MEASURED);
	for (int i = 0; i < COUNT_OF(peers); i++)
		side_close(&peers[i]);
}

LOCAL_TEST(no_descriptor_takes_the_place_of_a_closed_standard_one)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	connect_pair(a, b);
	sleep_on_each_evd(a);
	exchange(a, b, 100);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		EQUAL(open("/dev/null", O_RDWR), fd);
	reconnect_pair(a, b);
	exchange(a, b, 100);
}
