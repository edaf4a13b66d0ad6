/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The child process, and how calls reach it.
 *
 * A channel is a struct call in shared memory, a socket pair to say that the call is ready or done,
 * and a thread in the child. There are several, so that a test's threads can block at once.
 */
#include "call.h"
#include "harness/payload.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	CHANNELS = 6,
	ARENA_SIZE = 512 << 20, /* for all of the child's buffers; only what is touched is backed */
	BUFFER_ALIGNMENT = 64,
};

static struct channel {
	struct call *call;
	int client, server;
	atomic_bool busy;
} channels[CHANNELS];

static pid_t child;
static bool stopped;
static uint8_t *arena;
static atomic_size_t arena_used;

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/* Wakes the other end, and passes it a descriptor if there is one. */
static bool notify(int socket, const int *descriptor)
{
	union control control = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
					      .cmsg_level = SOL_SOCKET,
					      .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 }, .msg_iovlen = 1 };

	if (descriptor) {
		memcpy(CMSG_DATA(&control.header), descriptor, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

/* Returns false if the other process has gone. */
static bool await_notification(int socket, int *descriptor)
{
	union control control;
	struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != 1)
		return false;
	if (descriptor && CMSG_FIRSTHDR(&message))
		memcpy(descriptor, CMSG_DATA(&control.header), sizeof(int));
	return true;
}

static void *serve(void *argument)
{
	/* The test orders its calls across channels. This shows that order to ThreadSanitizer. */
	static atomic_uint sequence;
	const struct channel *channel = argument;
	struct call *call = channel->call;
	pid_t self = (pid_t)syscall(SYS_gettid);

	while (await_notification(channel->server, NULL)) {
		sequence++;
		call->server_thread = self;
		call->ret = call->function(call->arguments);
		call->server_thread = 0;
		if (call->ret == DAT_SUCCESS)
			export_results(call);
		sequence++;
		notify(channel->server, call->ret == DAT_SUCCESS ? call->descriptor : NULL);
	}
	return NULL;
}

static _Noreturn void run_child(void)
{
	pthread_t threads[CHANNELS];

	for (int i = 0; i < CHANNELS; i++)
		close(channels[i].client);
	for (int i = 1; i < CHANNELS; i++)
		EQUAL(pthread_create(&threads[i], NULL, serve, &channels[i]), 0);
	serve(&channels[0]);
	for (int i = 1; i < CHANNELS; i++)
		pthread_join(threads[i], NULL);
	exit(0);
}

struct call *call_begin(void)
{
	if (!child)
		FAIL("a handle of the second process was used after that process ended");
	for (struct channel *channel = channels; channel < channels + CHANNELS; channel++) {
		if (atomic_exchange(&channel->busy, true))
			continue;
		channel->call->pointee_count = 0;
		channel->call->memory_used = 0;
		channel->call->descriptor = NULL;
		return channel->call;
	}
	FAIL("more than %d calls to the second process are in progress", CHANNELS);
}

static struct channel *channel_of(const struct call *call)
{
	return &channels[call - channels[0].call];
}

static int reap_child(void)
{
	int status = 0;

	EQUAL(waitpid(child, &status, 0), child);
	child = 0;
	stopped = false;
	return status;
}

DAT_RETURN call_finish(struct call *call, DAT_RETURN (*function)(void *arguments))
{
	struct channel *channel = channel_of(call);

	call->function = function;
	call->client_thread = (pid_t)syscall(SYS_gettid);
	if (!notify(channel->client, NULL) ||
	    !await_notification(channel->client, call->descriptor))
		FAIL("the second process ended with status %#x", reap_child());
	copy_results_back(call);

	DAT_RETURN ret = call->ret;

	channel->busy = false;
	return ret;
}

void remote_spawn(DAT_RETURN (*function)(void *argument), const void *argument, size_t size)
{
	struct call *call = call_begin();

	REQUIRE(size <= sizeof(call->arguments));
	memcpy(call->arguments, argument, size);
	call->function = function;
	call->client_thread = 0;
	REQUIRE(notify(channel_of(call)->client, NULL));
}

pid_t remote_thread_of(pid_t thread)
{
	for (int i = 0; i < CHANNELS; i++)
		if (channels[i].call->client_thread == thread && channels[i].call->server_thread)
			return channels[i].call->server_thread;
	return 0;
}

struct open_arguments {
	DAT_EVD_HANDLE *async_evd;
	DAT_IA_HANDLE *ia;
	char *settings; /* strings of the form NAME=VALUE, and then an empty one */
};

static DAT_RETURN open_in_child(void *argument)
{
	const struct open_arguments *open = argument;

	for (char *name = open->settings; *name;) {
		char *value = strchr(name, '=');

		*value++ = 0;
		setenv(name, value, 1);
		name = value + strlen(value) + 1;
	}
	return dat_ia_open(ia_name, 8, open->async_evd, open->ia);
}

/* A test changes settings with setenv() after the fork, so each open takes them along. */
static DAT_RETURN open_remote_ia(DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia)
{
	struct call *call = call_begin();
	char settings[4096] = "";
	char *end = settings;

	for (char **variable = environ; *variable; variable++) {
		if (strncmp(*variable, "DAPL_", 5) != 0)
			continue;
		REQUIRE(end + strlen(*variable) + 2 <= settings + sizeof(settings));
		end = stpcpy(end, *variable) + 1;
	}
	*(struct open_arguments *)call->arguments = (struct open_arguments){
		pass_memory(call, async_evd, sizeof(*async_evd), 1, export_handle),
		pass_memory(call, ia, sizeof(*ia), 1, export_handle),
		pass_memory(call, settings, sizeof(settings), 1, NULL),
	};
	return call_finish(call, open_in_child);
}

static uint8_t *allocate_in_arena(size_t size)
{
	size_t rounded = (size / BUFFER_ALIGNMENT + 1) * BUFFER_ALIGNMENT;
	size_t offset = atomic_fetch_add(&arena_used, rounded);

	return offset + rounded <= ARENA_SIZE ? arena + offset : NULL;
}

static uint8_t *map_arena(int file)
{
	void *view = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	REQUIRE(view != MAP_FAILED);
	mark_as_payload(view, ARENA_SIZE);
	return view;
}

const struct host *remote_start(void)
{
	static struct host host = { .open_ia = open_remote_ia, .allocate = allocate_in_arena };
	struct call *calls = shared_memory(CHANNELS * sizeof(*calls));
	int file = (int)syscall(SYS_memfd_create, "arena", 0);

	REQUIRE(file >= 0 && !ftruncate(file, ARENA_SIZE));
	arena = map_arena(file);
	arena_used = 0;

	uint8_t *childs_view = map_arena(file);

	close(file);
	host.address_shift = (uintptr_t)childs_view - (uintptr_t)arena;
	for (int i = 0; i < CHANNELS; i++) {
		int pair[2];

		EQUAL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
		channels[i] = (struct channel){ &calls[i], pair[0], pair[1], false };
	}
	prepare_exports();
	child = fork_peer();

	/* A provider that uses its peer's address as if it were its own must fault. */
	EQUAL(mprotect(child ? childs_view : arena, ARENA_SIZE, PROT_NONE), 0);
	if (!child)
		run_child();
	for (int i = 0; i < CHANNELS; i++)
		close(channels[i].server);
	return &host;
}

pid_t remote_pid(void)
{
	return child;
}

bool remote_is_stopped(void)
{
	return stopped;
}

void remote_stop(void)
{
	int status = 0;

	EQUAL(kill(child, SIGSTOP), 0);
	REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	stopped = true;
}

void remote_resume(void)
{
	EQUAL(kill(child, SIGCONT), 0);
	stopped = false;
}

void remote_kill(void)
{
	EQUAL(kill(child, SIGKILL), 0);
	EQUAL(reap_child(), SIGKILL);
}

void remote_await_exit(void)
{
	int status = reap_child();

	if (status)
		FAIL("the second process ended with status %#x", status);
}

static DAT_RETURN exit_now(void *unused)
{
	(void)unused;
	exit(0);
}

void remote_exit(void)
{
	remote_spawn(exit_now, "", 0);
	remote_await_exit();
}

void remote_finish(void)
{
	/* Closing would not do if the test has forked, since its child has copies. */
	for (int i = 0; i < CHANNELS; i++) {
		shutdown(channels[i].client, SHUT_WR);
		close(channels[i].client);
	}
	if (child)
		remote_await_exit();
}
