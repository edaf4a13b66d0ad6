/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that die, stop, belong to another user, or write nonsense. */
#include "common/conn/conn.h"
#include "shm/shm.h"
#include "shm/socket.h"
#include "suite.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534
#define LARGE (4 * MIB)

struct invitation {
	DAT_CONN_QUAL qualifier;
	DAT_RMR_TRIPLET memory;
};

static struct buffer *large;

static pid_t fork_child(void)
{
	pid_t pid = fork();

	REQUIRE(pid >= 0);
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

static void end_child(pid_t pid)
{
	kill(pid, SIGKILL);
	EQUAL(waitpid(pid, NULL, 0), pid);
}

/* Connects, and repeats one operation until it fails. */
static __attribute__((noreturn)) void repeat(int channel, int operation, size_t length)
{
	struct invitation invitation;
	DAT_EVENT event;

	EQUAL(read(channel, &invitation, sizeof(invitation)), sizeof(invitation));
	side_open(b);
	b->ep = make_ep(b, usual_attr());

	DAT_LMR_TRIPLET segment = local_at(make_buffer(b, length, EVERY_RIGHT), 0, length);

	fill(dapl_pointer(segment.virtual_address), length, 1);
	OK(dat_ep_connect(b->ep, b->limits.ia_address_ptr, invitation.qualifier, patience, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	do {
		OK(post_on(b,
			   (struct post){ operation, 1, &segment, .remote = invitation.memory }));
		event = next_event(b->request_evd);
	} while (DTO(event).status == DAT_DTO_SUCCESS);
	for (;;)
		pause();
}

/* Returns once side `a` is connected to a process that keeps up the operation on `large`. */
static pid_t start_peer(int operation, size_t length)
{
	int channel[2];

	EQUAL(pipe(channel), 0);

	pid_t pid = fork_child();

	if (!pid)
		repeat(channel[0], operation, length);
	side_open(a);
	side_listen(a);
	a->ep = make_ep(a, usual_attr());
	large = make_buffer(a, LARGE, EVERY_RIGHT);

	struct invitation invitation = { a->qualifier, remote_at(large, 0, LARGE) };

	EQUAL(write(channel[1], &invitation, sizeof(invitation)), sizeof(invitation));
	close(channel[0]);
	close(channel[1]);
	OK(dat_cr_accept(expect_request(a), a->ep, 0, NULL));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	return pid;
}

static const struct {
	int operation;
	size_t length;
} streams[] = {
	{ DAT_DTO_RDMA_WRITE, 8 },   { DAT_DTO_RDMA_WRITE, LARGE }, { DAT_DTO_SEND, 8 },
	{ DAT_DTO_SEND, 40 * KIB },  { DAT_DTO_SEND, LARGE },       { DAT_DTO_RDMA_READ, LARGE },
	{ DAT_IB_DTO_FETCH_ADD, 8 },
};

static void kill_in_mid_stream(int operation, size_t length)
{
	pid_t pid = start_peer(operation, length);
	DAT_LMR_TRIPLET segment = local_at(large, 0, LARGE);

	for (int i = 0; i < DEPTH; i++)
		OK(dat_ep_post_recv(a->ep, 1, &segment, cookie_of(i), 0));
	usleep(next_random() % (3 * MS));
	end_child(pid);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	EQUAL(drain(a->recv_evd), DEPTH);
	EQUAL(count_mappings("dapl-shm-link", NULL), 0);
	EQUAL(count_mappings("dapl-shm-adapter", NULL), 1);
	side_close(a);
}

START_TEST(a_killed_peer_is_reported_and_leaves_nothing)
{
	int descriptors = count_descriptors();

	for (int i = 0; i < 4; i++)
		kill_in_mid_stream(streams[_i].operation, streams[_i].length);
	EQUAL(count_mappings("dapl-shm", NULL), 0);
	EQUAL(count_descriptors(), descriptors);
}
END_TEST

/* Case bit 0: small writes or large. Bit 1: the writer is stopped. Bit 2: a disconnect revokes. */
START_TEST(revoked_memory_is_never_written_again)
{
	pid_t pid = start_peer(streams[_i & 1].operation, streams[_i & 1].length);

	EVENTUALLY(__atomic_load_n(&large->bytes[streams[_i & 1].length - 1], __ATOMIC_ACQUIRE));
	if (_i & 2) {
		kill(pid, SIGSTOP);
		EQUAL(waitpid(pid, NULL, WUNTRACED), pid);
	}
	OK(_i & 4 ? dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG) : dat_lmr_free(large->lmr));
	memset(large->bytes, 0, LARGE);
	kill(pid, SIGCONT);
	expect_end(a);
	usleep(GLANCE);
	REQUIRE(is_zero(large->bytes, LARGE));
	end_child(pid);
}
END_TEST

/* A socket of another user's, at the name of our own user's qualifier. */
static int foreign_socket(DAT_CONN_QUAL qualifier, bool listening)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t size =
		offsetof(struct sockaddr_un, sun_path) + 1 +
		sprintf(address.sun_path + 1, "dapl-shm/0/%llu", (unsigned long long)qualifier);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	/* For this thread alone, which the C library's call would not be. */
	EQUAL(syscall(SYS_setresuid, -1, NOBODY, -1), 0);
	if (listening)
		REQUIRE(!bind(fd, (struct sockaddr *)&address, size) && !listen(fd, 64));
	else
		EQUAL(connect(fd, (struct sockaddr *)&address, size), 0);
	EQUAL(syscall(SYS_setresuid, -1, 0, -1), 0);
	return fd;
}

static void expect_closed_unspoken(int fd)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };
	char byte;

	EQUAL(poll(&watch, 1, (int)(patience / MS)), 1);
	EQUAL(recv(fd, &byte, 1, 0), 0);
	close(fd);
}

START_TEST(another_user_cannot_connect)
{
	/* So that only the check of the user can close the socket in time. */
	setenv("DAPL_HELLO_TIMEOUT_MS", "3600000", 1);
	side_open(a);
	side_listen(a);
	expect_closed_unspoken(foreign_socket(a->qualifier, false));
	expect_empty(a->cr_evd);
}
END_TEST

START_TEST(another_user_is_told_nothing)
{
	DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL)getpid() << 32;
	int listener = foreign_socket(qualifier, true);

	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	side_open(a);
	a->ep = make_ep(a, usual_attr());
	OK(dat_ep_connect(a->ep, a->limits.ia_address_ptr, qualifier, patience, 6, "secret",
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_closed_unspoken(accept(listener, NULL, NULL));
	close(listener);
}
END_TEST

/* Containers can have a root and no other user. */
static bool can_change_user(void)
{
	return !geteuid() && !syscall(SYS_setresuid, -1, NOBODY, -1) &&
	       !syscall(SYS_setresuid, -1, 0, -1);
}

enum flaw {
	NO_FLAW,
	OTHER_VERSION,
	TOO_MUCH_DATA,
	BAD_BELL,
	CUT_SHORT,
	NO_EVENTFD,
	UNSEALED_FILE,
	SHORT_FILE,
	FLAWS
};

START_TEST(only_a_sound_request_reaches_the_consumer)
{
	struct shm_hello hello = {
		.word = SHM_REQUEST,
		.version = SHM_VERSION + (_i == OTHER_VERSION),
		.pointer_size = sizeof(void *),
		.bell = SHM_BELLS - (_i != BAD_BELL),
		.bulk_size = SHM_MIN_BULK,
		.size = DAPL_MAX_PRIVATE_DATA + (_i == TOO_MUCH_DATA),
	};
	int fds[] = { memfd_create("request", MFD_ALLOW_SEALING), eventfd(0, 0) };
	int fd = shm_socket_new();

	EQUAL(ftruncate(fds[0], SHM_ADAPTER_FILE_SIZE - (_i == SHORT_FILE)), 0);
	EQUAL(fcntl(fds[0], F_ADD_SEALS, _i == UNSEALED_FILE ? F_SEAL_GROW : F_SEAL_SHRINK), 0);
	setenv("DAPL_HELLO_TIMEOUT_MS", "3600000", 1);
	side_open(a);
	side_listen(a);
	REQUIRE(shm_socket_connect(fd, a->qualifier));
	REQUIRE(shm_socket_send(fd, &hello, sizeof(hello) - (_i == CUT_SHORT), fds,
				2 - (_i == NO_EVENTFD)));
	if (_i == NO_FLAW)
		OK(dat_cr_reject(expect_request(a), 0, NULL));
	else
		expect_closed_unspoken(fd);
	expect_empty(a->cr_evd);
	EVENTUALLY(count_mappings("memfd:request", NULL) == 0);
}
END_TEST

START_TEST(corrupted_memory_breaks_the_connection)
{
	connect_pair(a, b);
	for (int round = 0; round < 3; round++) {
		/* All that b tells a. Its lock keeps b from unmapping that meanwhile. */
		struct shm_side *side = shm_endpoint(b->ep)->link->ours;
		uint32_t *words = (uint32_t *)side;

		exchange(b, a, 100);
		dapl_ia_lock(((struct dapl_ep *)b->ep)->obj.ia);
		for (size_t i = 0; i < sizeof(*side) / sizeof(*words); i++)
			__atomic_store_n(&words[i], next_random(), __ATOMIC_RELAXED);
		dapl_ia_unlock(((struct dapl_ep *)b->ep)->obj.ia);

		/* A request that waits has a look at the link, and ends one way or another. */
		OK(post(a, DAT_IB_DTO_FETCH_ADD, 0, 8, 1));
		EQUAL(DTO(next_event(a->request_evd)).user_cookie.as_64, 1);
		expect_connection(a, a->ep, DAT_CONNECTION_EVENT_BROKEN);
		reconnect_pair(a, b);
	}
}
END_TEST

void add_peer_tests(TCase *tcase)
{
	tcase_add_loop_test(tcase, a_killed_peer_is_reported_and_leaves_nothing, 0,
			    COUNT_OF(streams));
	tcase_add_loop_test(tcase, revoked_memory_is_never_written_again, 0, 8);
	tcase_add_test(tcase, corrupted_memory_breaks_the_connection);
	tcase_add_loop_test(tcase, only_a_sound_request_reaches_the_consumer, 0, FLAWS);
	if (can_change_user()) {
		tcase_add_test(tcase, another_user_cannot_connect);
		tcase_add_test(tcase, another_user_is_told_nothing);
	} else {
		puts("shm: the tests of another user need root, and are left out");
	}
}
