/* SPDX-License-Identifier: BSD-2-Clause */
#include "harness/entries.h"
#include "harness/runner.h"
#include "suite.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static struct side sides[2];
struct side *const a = &sides[0];
struct side *const b = &sides[1];

uint32_t next_random(void)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return state >> 32;
}

int count_descriptors(void)
{
	return count_entries("/proc/self/fd");
}

int count_mappings(const char *name, size_t *resident)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	char line[512];
	bool wanted = false;
	size_t kib = 0;
	int count = 0;

	REQUIRE(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, name)) {
			wanted = true;
			count++;
		} else if (wanted && !strncmp(line, "Rss:", 4)) {
			wanted = false;
			kib += strtoul(line + 4, NULL, 10);
		}
	}
	fclose(maps);
	if (resident)
		*resident = kib * KIB;
	return count;
}

pid_t fork_child(void)
{
	pid_t pid = fork();

	REQUIRE(pid >= 0);
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

void end_child(pid_t pid)
{
	kill(pid, SIGKILL);
	EQUAL(waitpid(pid, NULL, 0), pid);
}

void expect_child_success(pid_t pid)
{
	int status;

	EQUAL(waitpid(pid, &status, 0), pid);
	EQUAL(status, 0);
}

bool can_attach_to(pid_t pid)
{
	static char byte;
	struct iovec iov = { &byte, 1 };

	return process_vm_readv(pid, &iov, 1, &iov, 1, 0) == 1;
}

struct target connect_to_target(struct buffer *(*prepare)(void), bool stop)
{
	struct {
		DAT_CONN_QUAL qualifier;
		DAT_RMR_TRIPLET memory;
	} info = { 0 };
	int channel[2];

	EQUAL(pipe(channel), 0);

	pid_t pid = fork_child();

	if (!pid) {
		side_open(b);
		side_listen(b);
		b->ep = make_ep(b, usual_attr());

		struct buffer *buffer = prepare();

		info.qualifier = b->qualifier;
		info.memory = remote_at(buffer, 0, buffer->size);
		EQUAL(write(channel[1], &info, sizeof(info)), sizeof(info));
		OK(dat_cr_accept(expect_request(b), b->ep, 0, NULL));
		expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		EQUAL(write(channel[1], "", 1), 1);
		for (;;)
			pause();
	}
	close(channel[1]);
	EQUAL(read(channel[0], &info, sizeof(info)), sizeof(info));
	side_open(a);
	a->ep = make_ep(a, usual_attr());
	OK(dat_ep_connect(a->ep, a->limits.ia_address_ptr, info.qualifier, event_timeout, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	EQUAL(read(channel[0], &info.qualifier, 1), 1);
	close(channel[0]);
	if (stop) {
		kill(pid, SIGSTOP);
		EQUAL(waitpid(pid, NULL, WUNTRACED), pid);
	}
	return (struct target){ pid, info.memory };
}

static FILE *errors;

void capture_errors(void)
{
	errors = tmpfile();
	REQUIRE(errors);
	EQUAL(dup2(fileno(errors), STDERR_FILENO), STDERR_FILENO);
}

bool errors_mention(const char *text)
{
	char all[4096] = "";

	REQUIRE(pread(fileno(errors), all, sizeof(all) - 1, 0) >= 0);
	return strstr(all, text);
}

static void close_sides(void)
{
	side_close(a);
	side_close(b);
}

int main(void)
{
	static const struct {
		const char *name;
		void (*add)(TCase *tcase);
	} topics[] = { { "peers", add_peer_tests },    { "costs", add_cost_tests },
		       { "paths", add_path_tests },    { "handshake", add_handshake_tests },
		       { "users", add_user_tests },    { "limits", add_limit_tests },
		       { "mapped", add_mapped_tests }, { "bystander", add_bystander_tests } };
	Suite *suite = suite_create("shm");

	ia_name = "ofa-v2-shm";
	for (int i = 0; i < COUNT_OF(topics); i++) {
		TCase *tcase = tcase_create(topics[i].name);

		tcase_add_checked_fixture(tcase, NULL, close_sides);
		tcase_set_timeout(tcase, 120);
		topics[i].add(tcase);
		suite_add_tcase(suite, tcase);
	}
	return run_suite(suite);
}
