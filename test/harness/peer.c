/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer.h"
#include "require.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	return memory;
}

pid_t fork_child(void)
{
	fflush(NULL);

	pid_t child = fork();

	REQUIRE(child >= 0);
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

pid_t fork_peer(void)
{
	const char *network = getenv("PEER_NETWORK");
	pid_t child = fork_child();

	if (!child && getenv("PEER_IA"))
		ia_name = getenv("PEER_IA");
	if (!child && network) {
		int file = open(network, O_RDONLY | O_CLOEXEC);

		EQUAL(setns(file, CLONE_NEWNET), 0);
		close(file);
	}
	return child;
}

pid_t fork_peer_with(int *line)
{
	int ends[2];

	EQUAL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);

	pid_t child = fork_peer();

	close(ends[child == 0]);
	*line = ends[child != 0];
	return child;
}

void tell(int line, const void *bytes, size_t size)
{
	EQUAL(send(line, bytes, size, MSG_NOSIGNAL), size);
}

void hear(int line, void *bytes, size_t size)
{
	EQUAL(recv(line, bytes, size, MSG_WAITALL), size);
}

void require_clean_exit(pid_t child)
{
	int status = 0;

	REQUIRE(waitpid(child, &status, 0) == child);
	REQUIRE_THAT(status == 0, "process %d ended with status %#x", child, status);
}
