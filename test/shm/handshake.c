/* SPDX-License-Identifier: BSD-2-Clause */
/* Handshakes with a peer that is played by hand: one that is faulty, or of another version. */
#include "base/compat.h"
#include "base/user.h"
#include "shm/socket.h"
#include "shm/wire.h"
#include "suite.h"

#include <poll.h>

static ssize_t next_message(int fd, struct shm_hello *hello)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	EQUAL(poll(&watch, 1, (int)(event_timeout / MS)), 1);
	return recv(fd, hello, sizeof(*hello), 0);
}

enum flaw {
	NO_FLAW,
	OLDER_VERSION,
	NEWER_VERSION,
	TOO_MUCH_DATA,
	BAD_DOORBELL,
	TOO_MANY_KEYS,
	CUT_SHORT,
	NO_FILE,
	UNSEALED_FILE,
	SHORT_FILE,
	FLAWS
};

START_TEST(only_a_sound_request_reaches_the_consumer)
{
	struct shm_hello hello = {
		.preamble = shm_preamble(SHM_REQUEST),
		.doorbell = SHM_DOORBELLS - (_i != BAD_DOORBELL),
		.key_count = SOFT_KEY_COUNT + (_i == TOO_MANY_KEYS),
		.bulk_size = SHM_MIN_BULK,
		.size = DAPL_MAX_PRIVATE_DATA + (_i == TOO_MUCH_DATA),
	};
	size_t size = getpagesize() + hello.key_count * sizeof(struct soft_key);
	int file = memfd_create("request", MFD_ALLOW_SEALING);
	int fd = shm_socket_new();

	hello.preamble.version += (_i == NEWER_VERSION) - (_i == OLDER_VERSION);
	EQUAL(ftruncate(file, size - (_i == SHORT_FILE)), 0);
	EQUAL(fcntl(file, F_ADD_SEALS, _i == UNSEALED_FILE ? F_SEAL_GROW : F_SEAL_SHRINK), 0);
	setenv("DAPL_HELLO_TIMEOUT_MS", "3600000", 1);
	capture_errors();
	side_open(a);
	side_listen(a);
	REQUIRE(shm_socket_connect(fd, shm_listener_name(dapl_user_outer_id(), a->qualifier)));
	REQUIRE(shm_socket_send(fd, &hello, sizeof(hello) - (_i == CUT_SHORT), &file,
				_i != NO_FILE));
	EQUAL(next_message(fd, &hello), sizeof(hello.preamble));
	EQUAL(hello.preamble.version, SHM_VERSION);
	if (_i == NO_FLAW)
		OK(dat_cr_reject(expect_request(a), 0, NULL));
	else
		EQUAL(next_message(fd, &hello), 0);
	if (_i == OLDER_VERSION || _i == NEWER_VERSION)
		EVENTUALLY(errors_mention(_i == OLDER_VERSION ? "version 1 of" : "version 3 of"));
	expect_empty(a->cr_evd);
	EVENTUALLY(count_mappings("memfd:request", NULL) == 0);
}
END_TEST

/* Case 0 acts as version 1 does, which has no banner. Case 1 is a later version. */
START_TEST(a_listener_of_another_version_is_named_at_once)
{
	DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL)getpid() << 32;
	struct shm_name name = shm_listener_name(dapl_user_outer_id(), qualifier);
	struct shm_preamble banner = { SHM_BANNER, SHM_VERSION + 1, sizeof(void *) };
	struct shm_hello hello;
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	REQUIRE(!bind(listener, (struct sockaddr *)&name.address, name.size));
	REQUIRE(!listen(listener, 8));
	/* So that a second try would wait for an answer until the test fails. */
	setenv("DAPL_CONNECT_GRACE_MS", "60000", 1);
	capture_errors();
	side_open(a);
	a->ep = make_ep(a, usual_attr());
	OK(dat_ep_connect(a->ep, a->limits.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));

	int fd = accept(listener, NULL, NULL);

	EQUAL(next_message(fd, &hello), sizeof(hello));
	if (_i)
		REQUIRE(shm_socket_send(fd, &banner, sizeof(banner), NULL, 0));
	close(fd);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	EVENTUALLY(errors_mention(_i ? "version 3 of" : "version 1 of"));
}
END_TEST

void add_handshake_tests(TCase *tcase)
{
	tcase_add_loop_test(tcase, only_a_sound_request_reaches_the_consumer, 0, FLAWS);
	tcase_add_loop_test(tcase, a_listener_of_another_version_is_named_at_once, 0, 2);
}
