/* SPDX-License-Identifier: BSD-2-Clause */
/* Only processes of one user connect, whatever ids their user namespaces give them. */
#include "base/user.h"
#include "shm/socket.h"
#include "suite.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	ALICE = 1001,
	BOB = 1002,
	NOBODY = 65534,
};

/* A socket of another user's, at the name of our own user's qualifier. */
static int foreign_socket(DAT_CONN_QUAL qualifier, bool listening)
{
	struct shm_name name = shm_listener_name(dapl_user_outer_id(), qualifier);
	struct sockaddr *address = (struct sockaddr *)&name.address;
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	/* This changes only this thread, unlike the C library's call. */
	EQUAL(syscall(SYS_setresuid, -1, NOBODY, -1), 0);
	if (listening)
		REQUIRE(!bind(fd, address, name.size) && !listen(fd, 64));
	else
		EQUAL(connect(fd, address, name.size), 0);
	EQUAL(syscall(SYS_setresuid, -1, 0, -1), 0);
	return fd;
}

static void expect_closed_in_silence(int fd)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };
	char byte;

	EQUAL(poll(&watch, 1, (int)(event_timeout / MS)), 1);
	EQUAL(recv(fd, &byte, 1, 0), 0);
	close(fd);
}

static void start_connecting(DAT_CONN_QUAL qualifier)
{
	side_open(a);
	a->ep = make_ep(a, usual_attr());
	OK(dat_ep_connect(a->ep, a->limits.ia_address_ptr, qualifier, event_timeout, 7, "private",
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

START_TEST(another_user_cannot_connect)
{
	/* So that only the check of the user can close the socket in time. */
	setenv("DAPL_HELLO_TIMEOUT_MS", "3600000", 1);
	side_open(a);
	side_listen(a);
	expect_closed_in_silence(foreign_socket(a->qualifier, false));
	expect_empty(a->cr_evd);
}
END_TEST

START_TEST(another_user_is_told_nothing)
{
	DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL)getpid() << 32;
	int listener = foreign_socket(qualifier, true);

	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	start_connecting(qualifier);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_closed_in_silence(accept(listener, NULL, NULL));
	close(listener);
}
END_TEST

/* A real user, and the id that it has in each of the namespaces that it enters in turn. */
struct identity {
	uid_t user;
	int depth;
	int ids[2]; /* -1 leaves the user with no id there */
};

static bool write_file(const char *path, const char *format, unsigned inner, unsigned outer)
{
	int file = open(path, O_WRONLY | O_CLOEXEC);
	bool written = file >= 0 && dprintf(file, format, inner, outer) > 0;

	close(file);
	return written;
}

static bool become(const struct identity *identity)
{
	uid_t user = identity->user;

	if (setresgid(user, user, user) || setresuid(user, user, user) || prctl(PR_SET_DUMPABLE, 1))
		return false;
	/* Changing the user has cleared this. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int i = 0; i < identity->depth; user = identity->ids[i++]) {
		if (unshare(CLONE_NEWUSER))
			return false;
		if (identity->ids[i] >= 0 &&
		    (!write_file("/proc/self/uid_map", "%u %u 1", identity->ids[i], user) ||
		     !write_file("/proc/self/setgroups", "deny", 0, 0) ||
		     !write_file("/proc/self/gid_map", "%u %u 1", identity->ids[i], user)))
			return false;
	}
	return true;
}

static const struct identity pairs[][2] = {
	{ { ALICE, 0, { 0 } }, { ALICE, 1, { 0 } } },
	{ { ALICE, 1, { 0 } }, { ALICE, 1, { 7 } } },
	{ { ALICE, 2, { 0, 7 } }, { ALICE, 0, { 0 } } },
	{ { ALICE, 0, { 0 } }, { ALICE, 2, { 7, 0 } } },
	{ { NOBODY, 0, { 0 } }, { NOBODY, 0, { 0 } } },
	{ { ALICE, 1, { -1 } }, { ALICE, 1, { -1 } } },
	{ { ALICE, 1, { 0 } }, { BOB, 1, { 0 } } },
	{ { ALICE, 1, { NOBODY } }, { BOB, 1, { NOBODY } } },
	{ { ALICE, 1, { -1 } }, { BOB, 1, { -1 } } },
};

static void listen_on(DAT_CONN_QUAL qualifier)
{
	side_open(b);
	OK(dat_psp_create(b->ia, qualifier, b->cr_evd, DAT_PSP_CONSUMER_FLAG, &b->psp));
}

static pid_t start_listener(const struct identity *identity, DAT_CONN_QUAL qualifier)
{
	int ready[2];
	char byte;

	EQUAL(pipe(ready), 0);

	pid_t pid = fork_child();

	if (!pid) {
		REQUIRE(become(identity));
		listen_on(qualifier);
		EQUAL(write(ready[1], "", 1), 1);
		OK(dat_cr_accept(expect_request(b), make_ep(b, usual_attr()), 0, NULL));
		for (;;)
			pause();
	}
	close(ready[1]);
	EQUAL(read(ready[0], &byte, 1), 1);
	close(ready[0]);
	return pid;
}

START_TEST(the_real_user_decides_who_connects)
{
	DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL)getpid() << 32;
	bool same = pairs[_i][0].user == pairs[_i][1].user;

	/* This loads the provider, which the other users may have no right to read. */
	side_open(a);
	side_close(a);
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);

	pid_t listener = start_listener(&pairs[_i][0], qualifier);
	pid_t pid = fork_child();

	if (!pid) {
		REQUIRE(become(&pairs[_i][1]));
		start_connecting(qualifier);
		expect_connection(a, a->ep,
				  same ? DAT_CONNECTION_EVENT_ESTABLISHED
				       : DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
		/* Two users who are both root in their containers do not compete for qualifiers. */
		if (!same && pairs[_i][1].ids[0] >= 0)
			listen_on(qualifier);
		_exit(0);
	}
	expect_child_success(pid);
	end_child(listener);
}
END_TEST

/* Containers can have a root and no other user, and can forbid user namespaces. */
static bool can_become(const struct identity *identity)
{
	int status = -1;
	pid_t pid = fork();

	if (!pid)
		_exit(!become(identity));
	waitpid(pid, &status, 0);
	return !status;
}

void add_user_tests(TCase *tcase)
{
	if (geteuid() || !can_become(&(struct identity){ NOBODY, 0, { 0 } })) {
		puts("shm: the tests of other users need root, and are left out");
		return;
	}
	tcase_add_test(tcase, another_user_cannot_connect);
	tcase_add_test(tcase, another_user_is_told_nothing);
	if (can_become(&(struct identity){ ALICE, 2, { 0, 7 } }))
		tcase_add_loop_test(tcase, the_real_user_decides_who_connects, 0, COUNT_OF(pairs));
	else
		puts("shm: user namespaces cannot be made here, so their tests are left out");
}
