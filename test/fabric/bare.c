/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shows limits of libfabric itself, with none of our code. common.bash leaves a test out only if
 * this program shows the limit that the test would meet.
 *
 * usage: bare PROVIDER LIMIT. The status is 0 if the provider has that limit, 1 if it does not, and
 * 2 on an error. All traffic is between two endpoints on loopback, or on this host's BARE_ADDRESS.
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	MAX_DESCRIPTOR = 256,
};

struct end {
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fid_av *av;
	fi_addr_t peer;
	int completions, errors;
};

static const char *provider;
static struct end sender, receiver;
static struct fi_context2 send_context, receive_context;

#define MUST(call) must((call) >= 0, #call)

static void must(bool succeeded, const char *call)
{
	if (succeeded)
		return;
	fprintf(stderr, "bare: %s failed\n", call);
	exit(2);
}

static void open_end(struct end *end)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	hints->caps = FI_MSG | FI_TAGGED;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(provider);
	MUST(fi_getinfo(FI_VERSION(1, 17), getenv("BARE_ADDRESS") ?: "127.0.0.1", NULL, FI_SOURCE,
			hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &end->cq,
			NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &end->av, NULL));
	MUST(fi_endpoint(domain, info, &end->ep, NULL));
	MUST(fi_ep_bind(end->ep, &end->av->fid, 0));
	MUST(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(end->ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void introduce(struct end *end, struct end *peer)
{
	char address[256];

	MUST(fi_getname(&peer->ep->fid, address, &(size_t){ sizeof(address) }));
	MUST(fi_av_insert(end->av, address, 1, &end->peer, 0, NULL));
}

static void progress(struct end *end)
{
	struct fi_cq_entry entry;
	ssize_t result = fi_cq_read(end->cq, &entry, 1);

	end->completions += result == 1;
	if (result == -FI_EAVAIL)
		end->errors += fi_cq_readerr(end->cq, &(struct fi_cq_err_entry){ 0 }, 0) == 1;
}

/* Drives both ends until the condition holds, or for at least so many seconds. */
#define RUN_UNTIL(condition, seconds)                                                              \
	for (time_t end_ = time(NULL) + (seconds); !(condition) && time(NULL) <= end_;)            \
	progress(&sender), progress(&receiver)

static ssize_t try_send(const void *from, size_t size)
{
	return fi_tsend(sender.ep, from, size, NULL, sender.peer, 1, &send_context);
}

static void start_message(const void *from, void *to, size_t size)
{
	ssize_t result;

	MUST(fi_trecv(receiver.ep, to, size, NULL, FI_ADDR_UNSPEC, 1, 0, &receive_context));
	RUN_UNTIL((result = try_send(from, size)) != -FI_EAGAIN, 30);
	MUST(result);
}

static void send_byte(void)
{
	static char from, to;

	start_message(&from, &to, 1);
	RUN_UNTIL(sender.completions && receiver.completions, 30);
	must(sender.completions && receiver.completions, "a transfer");
	sender.completions = receiver.completions = 0;
}

static int count_descriptors(bool inherited_only)
{
	int count = 0;

	for (int fd = 0; fd < MAX_DESCRIPTOR; fd++) {
		int flags = fcntl(fd, F_GETFD);

		count += flags >= 0 && !(inherited_only && flags & FD_CLOEXEC);
	}
	return count;
}

static int inherited_at_start;

/* The provider's descriptors survive an exec. */
static bool shows_inherited_descriptors(void)
{
	send_byte();
	return count_descriptors(true) > inherited_at_start;
}

/* The provider opens descriptors for each peer. */
static bool shows_descriptors_for_peers(void)
{
	int before = count_descriptors(false);

	send_byte();
	return count_descriptors(false) > before;
}

static void open_receiver(void)
{
	receiver = (struct end){ 0 };
	open_end(&receiver);
	introduce(&sender, &receiver);
	introduce(&receiver, &sender);
}

static bool is_lost_without_memory(void)
{
	static char from, to;
	struct rlimit usual;
	ssize_t result = -FI_EAGAIN;

	MUST(fi_trecv(receiver.ep, &to, 1, NULL, FI_ADDR_UNSPEC, 1, 0, &receive_context));
	MUST(getrlimit(RLIMIT_AS, &usual));
	MUST(setrlimit(RLIMIT_AS, &(struct rlimit){ 0, usual.rlim_max }));
	RUN_UNTIL((result = try_send(&from, 1)) != -FI_EAGAIN, 1);
	RUN_UNTIL(result || receiver.completions, 1);
	MUST(setrlimit(RLIMIT_AS, &usual));
	return (!result || result == -FI_EAGAIN) && !receiver.completions && !sender.errors;
}

/* With no address space left, an endpoint's first message neither arrives nor fails. */
static bool shows_silent_memory_shortage(void)
{
	if (is_lost_without_memory())
		return true;
	open_receiver();
	sender.completions = sender.errors = 0;
	send_byte();
	open_receiver();
	return is_lost_without_memory();
}

/* Whether a first message between two new endpoints is refused, fails or stays away. */
static bool new_ends_fail(void)
{
	static char from, to;
	ssize_t result;

	sender = (struct end){ 0 };
	open_end(&sender);
	open_receiver();
	if (fi_trecv(receiver.ep, &to, 1, NULL, FI_ADDR_UNSPEC, 1, 0, &receive_context))
		return true;
	RUN_UNTIL((result = try_send(&from, 1)) != -FI_EAGAIN, 10);
	RUN_UNTIL(result || receiver.completions || sender.errors, 10);
	return !receiver.completions;
}

/* A forked child can open new endpoints, but they carry nothing. */
static bool shows_useless_after_fork(void)
{
	int status;

	send_byte();

	pid_t child = fork();

	MUST(child);
	if (!child)
		_exit(!new_ends_fail());
	MUST(waitpid(child, &status, 0));
	must(WIFEXITED(status) && WEXITSTATUS(status) < 2, "the child");
	return !WEXITSTATUS(status);
}

/* The provider's own buffers do not fit in 64 KiB of locked memory. */
static bool shows_pinned_buffers(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	MUST(syscall(SYS_capset, &header, none));
	MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 64 << 10, 64 << 10 }));
	return new_ends_fail();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		bool (*shows)(void);
	} limits[] = {
		{ "inherited-descriptors", shows_inherited_descriptors },
		{ "descriptors-for-peers", shows_descriptors_for_peers },
		{ "silent-memory-shortage", shows_silent_memory_shortage },
		{ "useless-after-fork", shows_useless_after_fork },
		{ "pinned-buffers", shows_pinned_buffers },
	};

	for (size_t i = 0; argc == 3 && i < sizeof(limits) / sizeof(*limits); i++) {
		if (strcmp(argv[2], limits[i].name) != 0)
			continue;
		inherited_at_start = count_descriptors(true);
		provider = argv[1];
		open_end(&sender);
		open_receiver();
		return !limits[i].shows();
	}
	fputs("usage: bare PROVIDER LIMIT\n", stderr);
	return 2;
}
