/* SPDX-License-Identifier: BSD-2-Clause */
/* Handshakes: the choice of a path, and peers that are faulty, slow or of another kind. */
#include "particulars.h"

#include <sys/syscall.h>

static void expect_versions_named(int theirs)
{
	char peer[32];
	char own[32];

	snprintf(peer, sizeof(peer), "speaks version %d", theirs);
	snprintf(own, sizeof(own), "library version %d", SOFT_VERSION);
	EVENTUALLY(was_said(peer, own));
}

/* Only the magic and the version are sent, since the rest may be of any length. */
LOCAL_TEST_EACH(a_caller_of_another_version_is_refused_at_once_by_name, PATHS)
{
	struct raw raw;

	setenv("DAPL_HELLO_TIMEOUT_MS", AN_HOUR, 1);
	capture_stderr();
	raw_call(&raw, b, _i);
	raw.ours.version++;
	raw_write(&raw, &raw.ours, offsetof(struct soft_hello, type));
	EQUAL(raw_hear(&raw), SOFT_REFUSE);
	EQUAL(raw.theirs.version, SOFT_VERSION);
	raw_expect_close(&raw);
	expect_versions_named(SOFT_VERSION + 1);
	expect_empty(b->cr_evd);
}

static void be_called(struct raw *raw, int listener, DAT_CONN_QUAL qualifier, enum path path)
{
	start_calling(a, qualifier);
	raw_answer(raw, listener, path);
	EQUAL(raw_hear(raw), path == TCP ? SOFT_HELLO : SOFT_REQUEST);
}

/* A second try would get no answer, and so hang. The last cases are another kind of server. */
LOCAL_TEST_EACH(a_listener_of_another_version_is_named_and_not_asked_again, 2 * PATHS)
{
	DAT_CONN_QUAL qualifier;
	int listener = raw_listen(_i % PATHS, &qualifier);
	struct raw raw;

	setenv("DAPL_CONNECT_GRACE_MS", "60000", 1);
	capture_stderr();
	be_called(&raw, listener, qualifier, _i % PATHS);
	raw.ours.version++;
	raw_write(&raw, _i < PATHS ? (void *)&raw.ours : "SSH-2.0-",
		  offsetof(struct soft_hello, type));
	expect_refusal(a);
	if (_i < PATHS)
		expect_versions_named(SOFT_VERSION + 1);
	else
		EVENTUALLY(was_said("other", "release"));
}

/* The caller is so slow that it finds the challenge and the refusal together. */
LOCAL_TEST(a_caller_that_loses_its_place_calls_again)
{
	DAT_CONN_QUAL qualifier;
	int listener = raw_listen(TCP, &qualifier);
	struct raw raw;

	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	be_called(&raw, listener, qualifier, TCP);
	dapl_ia_lock(core_of(a));
	raw_prove(&raw, false);
	raw_say(&raw, SOFT_CHALLENGE);
	raw.ours.reason = SOFT_BUSY;
	raw_say(&raw, SOFT_REFUSE);
	close(raw.fd);
	dapl_ia_unlock(core_of(a));

	EVENTUALLY(readable(listener, 0) || state_of(a->ep) == DAT_EP_STATE_DISCONNECTED);
	expect_empty(a->connect_evd);
	raw_answer(&raw, listener, TCP);
	EQUAL(raw_hear(&raw), SOFT_HELLO);
}

LOCAL_TEST(a_caller_on_a_fabric_is_refused_by_name)
{
	struct raw raw;

	capture_stderr();
	raw_call(&raw, b, TCP);
	strcpy(raw.ours.fabric, "efa\n");
	raw_say(&raw, SOFT_HELLO);
	EQUAL(raw_hear(&raw), SOFT_REFUSE);
	EQUAL(raw.theirs.reason, SOFT_WRONG_FABRIC);
	EVENTUALLY(was_said("efa?", "plain sockets"));
}

LOCAL_TEST(a_failed_connect_names_the_address_and_the_setting)
{
	DAT_CONN_QUAL qualifier;

	close(raw_listen(SHM, &qualifier));
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	capture_stderr();
	start_calling(a, qualifier);
	expect_refusal(a);
	EVENTUALLY(was_said("this adapter has 127.0.0.1", "DAPL_TCP_INTERFACE"));
}

LOCAL_TEST(only_a_discovered_adapter_listens_on_every_address)
{
	side_listen(a);
	EQUAL(connect_on_loopback("127.0.1.1", a->qualifier), -1);
	ia_name = "any";
	side_listen(b);
	REQUIRE(connect_on_loopback("127.0.1.1", b->qualifier) >= 0);

	DAT_CR_PARAM request;

	start_calling(a, b->qualifier);
	OK(dat_cr_query(expect_request(b), DAT_CR_FIELD_ALL, &request));
	EQUAL(request.remote_ia_address_ptr->sa_family, AF_INET);
}

/* Two processes that try one qualifier at once must not end up with one of its names each. */
LOCAL_TEST(a_qualifier_whose_unix_socket_is_taken_is_in_use)
{
	side_open(a);

	DAT_CONN_QUAL qualifier = free_qualifier(a);
	struct shm_name name =
		shm_address_name((const union dapl_address *)a->limits.ia_address_ptr, qualifier);

	EQUAL(bind(shm_socket_new(), (struct sockaddr *)&name.address, name.size), 0);
	EQUAL(DAT_GET_TYPE(
		      dat_psp_create(a->ia, qualifier, a->cr_evd, DAT_PSP_CONSUMER_FLAG, &a->psp)),
	      DAT_CONN_QUAL_IN_USE);
}

LOCAL_TEST(ipv6_works)
{
	struct sockaddr_in6 own = { .sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };

	if (bind(socket(AF_INET6, SOCK_STREAM, 0), (struct sockaddr *)&own, sizeof(own)))
		skip("this host has no IPv6");
	ia_name = "tcp6";
	connect_pair(a, b);
	EQUAL(a->limits.ia_address_ptr->sa_family, AF_INET6);
	exchange(a, b, 100);
}

static void (*_Atomic before_tcp_connect)(void);

/* The provider calls this in place of the C library's. */
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	const struct sockaddr *to;

	memcpy(&to, &address, sizeof(address));

	void (*hook)(void) =
		to->sa_family == AF_INET ? atomic_exchange(&before_tcp_connect, NULL) : NULL;

	if (hook)
		hook();
	return (int)syscall(SYS_connect, fd, to, size);
}

static void listen_late(void)
{
	OK(dat_psp_create(b->ia, b->qualifier, b->cr_evd, DAT_PSP_CONSUMER_FLAG, &b->psp));
}

/* In case 1 the server comes just after its Unix socket has been tried, and before its port is. */
REMOTE_TEST_EACH(a_client_that_starts_before_its_server_gets_shared_memory, 2)
{
	setenv("DAPL_CONNECT_GRACE_MS", "60000", 1);
	b->qualifier = free_qualifier(b);
	before_tcp_connect = _i ? listen_late : NULL;
	start_calling(a, b->qualifier);
	if (!_i)
		listen_late();
	b->ep = make_ep(b, usual_attr());
	OK(dat_cr_accept(expect_request(b), b->ep, 0, NULL));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	EQUAL(count_rings(), 1);
}

enum flaw {
	NO_FLAW,
	TOO_MUCH_DATA,
	CUT_SHORT,
	NO_FILE,
	UNSEALED_FILE,
	SHORT_FILE,
	FLAWS
};

LOCAL_TEST_EACH(only_a_sound_local_request_reaches_the_consumer, FLAWS)
{
	int files[] = { memfd_create("request", MFD_ALLOW_SEALING), -1 };
	struct raw raw;

	EQUAL(ftruncate(files[0], sizeof(struct shm_board) - (_i == SHORT_FILE)), 0);
	EQUAL(fcntl(files[0], F_ADD_SEALS, _i == UNSEALED_FILE ? F_SEAL_GROW : F_SEAL_SHRINK), 0);
	setenv("DAPL_HELLO_TIMEOUT_MS", AN_HOUR, 1);
	capture_stderr();
	side_listen(b);

	int mappings = count_shared_mappings();

	raw_call(&raw, b, SHM);
	raw.ours.type = SOFT_REQUEST;
	raw.ours.data_size = htole32(DAPL_MAX_PRIVATE_DATA + (_i == TOO_MUCH_DATA));
	REQUIRE(shm_socket_send(raw.fd, &raw.ours, sizeof(raw.ours) - (_i == CUT_SHORT),
				_i == NO_FILE ? NULL : files));
	if (_i == NO_FLAW)
		OK(dat_cr_reject(expect_request(b), 0, NULL));
	raw_expect_close(&raw);
	expect_empty(b->cr_evd);
	EVENTUALLY(count_shared_mappings() == mappings);
}

LOCAL_TEST_EACH(freeing_a_listener_drops_those_who_have_not_asked, PATHS)
{
	struct raw raw;

	setenv("DAPL_HELLO_TIMEOUT_MS", AN_HOUR, 1);
	raw_call(&raw, b, _i);
	use_path(_i);
	connect_pair(a, b);
	OK(dat_psp_free(b->psp));
	raw_expect_close(&raw);
	exchange(a, b, 100);
}

/* The caller is connected once it has the ACCEPT, and would report a bare hang-up as a death. */
LOCAL_TEST_EACH(an_accept_that_is_abandoned_says_goodbye, PATHS)
{
	struct raw raw;

	raw_call(&raw, a, _i);
	raw_greet(&raw);
	raw_say(&raw, SOFT_REQUEST);
	a->ep = make_ep(a, usual_attr());
	OK(dat_cr_accept(expect_request(a), a->ep, 0, NULL));
	OK(dat_ep_free(a->ep));
	EQUAL(raw_hear(&raw), SOFT_ACCEPT);
	EQUAL(raw_next_frame(&raw).type, SOFT_BYE);
}
