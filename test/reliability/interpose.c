/* SPDX-License-Identifier: BSD-2-Clause */
#include "interpose.h"

#include "require.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>

/* These run before a sanitizer is ready for them. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

enum {
	MAX_RANGES = 16,
	MAX_BLOCKS = 512,
	MAX_SITES = 256,
};

void (*_Atomic allocator_hook)(void);
void (*_Atomic connect_hook)(void);

static struct {
	uintptr_t start, size;
} ranges[MAX_RANGES];
static atomic_int range_count;
static const char *_Atomic failed;
static _Atomic(uintptr_t) blocks[MAX_BLOCKS];

/*
 * A call is identified by its call site, and by how often that site was reached in this trial.
 * Counting all calls together would not work, since their order varies with the threads' timing.
 */
static struct site {
	_Atomic(const void *) caller;
	atomic_int calls, tried;
} sites[MAX_SITES];
static atomic_bool failing;

static int note_library(struct dl_phdr_info *info, size_t size, void *unused)
{
	const char *name = basename(info->dlpi_name);

	(void)size;
	(void)unused;
	if (strncmp(name, "libdapl", 7) != 0 && strncmp(name, "libdat2", 7) != 0)
		return 0;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		if (info->dlpi_phdr[i].p_type != PT_LOAD || !(info->dlpi_phdr[i].p_flags & PF_X))
			continue;
		REQUIRE(range_count < MAX_RANGES);
		ranges[range_count].start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
		ranges[range_count].size = info->dlpi_phdr[i].p_memsz;
		range_count++;
	}
	return 0;
}

void interpose_start(void)
{
	dl_iterate_phdr(note_library, NULL);
	REQUIRE(range_count >= 2);
}

void start_failing(void)
{
	failed = NULL;
	for (int i = 0; i < MAX_SITES; i++)
		sites[i].calls = 0;
	failing = true;
}

void stop_failing(void)
{
	failing = false;
}

const char *failed_call(void)
{
	return failed;
}

int live_blocks(void)
{
	int count = 0;

	for (int i = 0; i < MAX_BLOCKS; i++)
		count += blocks[i] != 0;
	return count;
}

static EARLY bool is_ours(const void *caller)
{
	for (int i = 0; i < range_count; i++)
		if ((uintptr_t)caller - ranges[i].start < ranges[i].size)
			return true;
	return false;
}

static EARLY bool is_untried(const void *caller)
{
	for (struct site *site = sites; site < sites + MAX_SITES; site++) {
		const void *owner = NULL;

		if (!atomic_compare_exchange_strong(&site->caller, &owner, caller) &&
		    owner != caller)
			continue;
		if (++site->calls <= site->tried || !atomic_exchange(&failing, false))
			return false;
		site->tried++;
		return true;
	}
	FAIL("too many calls to keep track of");
}

static EARLY bool should_fail(const char *name, const void *caller)
{
	if (!failing || !is_ours(caller) || !is_untried(caller))
		return false;
	failed = name;
	errno = ENOMEM;
	return true;
}

static EARLY void replace_block(uintptr_t old, uintptr_t block)
{
	for (int i = 0; range_count && old != block && i < MAX_BLOCKS; i++) {
		uintptr_t expected = old;

		if (blocks[i] == old &&
		    atomic_compare_exchange_strong(&blocks[i], &expected, block))
			return;
	}
}

static EARLY void run_hook(void)
{
	static _Thread_local bool inside;
	void (*hook)(void) = allocator_hook;

	if (!hook || inside)
		return;
	inside = true;
	hook();
	inside = false;
}

/* Every call here takes at most six words and returns one, so one prototype forwards them all. */
#define WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
typedef uintptr_t any_call(WORDS);

static EARLY any_call *find(any_call *_Atomic *known, const char *library, const char *name)
{
	if (!*known)
		*known = (any_call *)dlsym(RTLD_NEXT, name); /* a preloaded mock comes first */
	if (!*known && library)
		*known = (any_call *)dlsym(dlopen(library, RTLD_NOW | RTLD_NODELETE), name);
	return *known;
}

#define INTERPOSE(name)                                                                            \
	static any_call *_Atomic real_##name;                                                      \
	any_call wrap_##name __asm__(#name);                                                       \
	EARLY uintptr_t wrap_##name(WORDS)
#define FORWARD(library, name) find(&real_##name, library, #name)(a, b, c, d, e, f)
#define CALLER __builtin_return_address(0)

#define FAILING(library, name, failure)                                                            \
	INTERPOSE(name)                                                                            \
	{                                                                                          \
		return should_fail(#name, CALLER) ? (uintptr_t)(failure) : FORWARD(library, name); \
	}

#define ALLOCATOR(name, old)                                                                       \
	INTERPOSE(name)                                                                            \
	{                                                                                          \
		run_hook();                                                                        \
		if (should_fail(#name, CALLER))                                                    \
			return 0;                                                                  \
		uintptr_t block = FORWARD(NULL, name);                                             \
		if (is_ours(CALLER))                                                               \
			replace_block(old, block);                                                 \
		return block;                                                                      \
	}

INTERPOSE(free)
{
	run_hook();
	replace_block(a, 0);
	return real_free ? FORWARD(NULL, free) : 0;
}

/* dlsym() may call free(), so this one cannot be found on demand. */
static __attribute__((constructor)) void find_free(void)
{
	find(&real_free, NULL, "free");
}

/* LeakSanitizer excuses the loader's blocks by who called malloc, and now that is always us. */
const char *leak_suppressions(void) __asm__("__lsan_default_suppressions");

const char *leak_suppressions(void)
{
	return "leak:ld-linux";
}

#define SYSTEM(name, failure) FAILING(NULL, name, failure)
#define VERBS(name, failure) FAILING("libibverbs.so.1", name, failure)
#define RDMACM(name, failure) FAILING("librdmacm.so.1", name, failure)

/* clang-format off */
ALLOCATOR(malloc, 0)
ALLOCATOR(calloc, 0)
ALLOCATOR(realloc, a)
ALLOCATOR(strdup, 0)
SYSTEM(memalign, 0)
SYSTEM(posix_memalign, ENOMEM)

SYSTEM(accept4, -1)
SYSTEM(bind, -1)
SYSTEM(epoll_create1, -1)
SYSTEM(eventfd, -1)
SYSTEM(ftruncate, -1)
SYSTEM(getifaddrs, -1)
SYSTEM(listen, -1)
SYSTEM(memfd_create, -1)
SYSTEM(mmap, -1)
SYSTEM(pthread_create, EAGAIN)
SYSTEM(recv, -1)
SYSTEM(recvmsg, -1)
SYSTEM(send, -1)
SYSTEM(sendmsg, -1)
SYSTEM(socket, -1)
SYSTEM(timerfd_create, -1)
SYSTEM(tsearch, 0)

VERBS(ibv_alloc_pd, 0)
VERBS(ibv_create_ah, 0)
VERBS(ibv_create_comp_channel, 0)
VERBS(ibv_create_cq, 0)
VERBS(ibv_create_qp, 0)
VERBS(ibv_create_srq, 0)
VERBS(ibv_get_device_list, 0)
VERBS(ibv_modify_qp, ENOMEM)
VERBS(ibv_open_device, 0)
VERBS(ibv_query_device, ENOMEM)
VERBS(ibv_reg_mr, 0)
VERBS(ibv_reg_mr_iova2, 0)
VERBS(ibv_resize_cq, ENOMEM)

RDMACM(rdma_accept, -1)
RDMACM(rdma_bind_addr, -1)
RDMACM(rdma_connect, -1)
RDMACM(rdma_create_event_channel, 0)
RDMACM(rdma_create_id, -1)
RDMACM(rdma_disconnect, -1)
RDMACM(rdma_establish, -1)
RDMACM(rdma_init_qp_attr, -1)
RDMACM(rdma_listen, -1)
RDMACM(rdma_resolve_addr, -1)
RDMACM(rdma_resolve_route, -1)

INTERPOSE(connect)
{
	uintptr_t result = should_fail("connect", CALLER) ? (uintptr_t)-1 : FORWARD(NULL, connect);
	void (*hook)(void) = connect_hook;

	if (hook)
		hook();
	return result;
}

/* Only adding to an epoll set can run out of anything. */
INTERPOSE(epoll_ctl)
{
	return (int)b == EPOLL_CTL_ADD && should_fail("epoll_ctl", CALLER) ?
		(uintptr_t)-1 : FORWARD(NULL, epoll_ctl);
}
