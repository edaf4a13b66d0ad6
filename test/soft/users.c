/* SPDX-License-Identifier: BSD-2-Clause */
/* Only processes of one user share memory, whatever ids their user namespaces give them. */
#include "base/user.h"
#include "particulars.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

enum {
	ALICE = 1001,
	BOB = 1002,
	NOBODY = 65534,
};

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

/* Containers can have a root and no other user, and can forbid user namespaces. */
static void need_identity(const struct identity *identity)
{
	int status = -1;
	pid_t pid = fork_child();

	if (!pid)
		_exit(!become(identity));
	EQUAL(waitpid(pid, &status, 0), pid);
	if (status || geteuid())
		skip("this needs root, other users and user namespaces");
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	ia_name = "shm";
	capture_stderr();
	/* This loads the provider, which the other users may have no right to read. */
	side_open(a);
	side_close(a);
}

/* A socket of another user's, at the name of our own user's qualifier. */
static int foreign_socket(DAT_CONN_QUAL qualifier, bool listening)
{
	struct shm_name name = shm_user_name(dapl_user_outer_id(), qualifier);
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
	struct raw raw = { SHM, .fd = fd };

	EQUAL(raw_hear(&raw), -1);
}

LOCAL_TEST(another_user_cannot_connect)
{
	need_identity(&(struct identity){ .user = NOBODY });
	setenv("DAPL_HELLO_TIMEOUT_MS", AN_HOUR, 1);
	side_listen(a);
	expect_closed_in_silence(foreign_socket(a->qualifier, false));
	expect_empty(a->cr_evd);
}

LOCAL_TEST(another_user_is_told_nothing)
{
	DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL)getpid() << 32;

	need_identity(&(struct identity){ .user = NOBODY });

	int listener = foreign_socket(qualifier, true);

	start_calling(a, qualifier);
	expect_refusal(a);
	expect_closed_in_silence(accept(listener, NULL, NULL));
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

static void start_listener(const struct identity *identity, DAT_CONN_QUAL qualifier)
{
	int line;
	char byte;

	if (!fork_peer_with(&line)) {
		REQUIRE(become(identity));
		listen_on(qualifier);
		tell(line, "", 1);
		OK(dat_cr_accept(expect_request(b), make_ep(b, usual_attr()), 0, NULL));
		for (;;)
			pause();
	}
	hear(line, &byte, 1);
	close(line);
}

LOCAL_TEST_EACH(the_real_user_decides_who_connects, COUNT_OF(pairs))
{
	DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL)getpid() << 32;
	bool same = pairs[_i][0].user == pairs[_i][1].user;

	need_identity(&(struct identity){ ALICE, 2, { 0, 7 } });
	start_listener(&pairs[_i][0], qualifier);

	pid_t pid = fork_child();

	if (!pid) {
		REQUIRE(become(&pairs[_i][1]));
		start_calling(a, qualifier);
		expect_connection(a, a->ep,
				  same ? DAT_CONNECTION_EVENT_ESTABLISHED
				       : DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
		/* Two users who are both root in their containers do not compete for qualifiers. */
		if (!same && pairs[_i][1].ids[0] >= 0)
			listen_on(qualifier);
		_exit(0);
	}
	require_clean_exit(pid);
}

LOCAL_TEST(another_user_who_has_the_secret_is_reached_over_tcp)
{
	const struct identity bob = { .user = BOB };

	need_identity(&bob);
	ia_name = "shm-tcp";

	DAT_CONN_QUAL qualifier = free_qualifier(a);

	side_close(a);
	start_listener(&bob, qualifier);
	start_calling(a, qualifier);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	EQUAL(count_rings(), 0);
}
