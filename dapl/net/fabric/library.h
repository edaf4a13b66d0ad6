/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric is loaded by the first open of a fabric, and is not linked: some builds take half a
 * second to load, and users of plain sockets need not have it. All but a few of its calls are
 * inline functions that go through its objects.
 */
#ifndef FABRIC_LIBRARY_H
#define FABRIC_LIBRARY_H

#include "base/util.h" /* first, or libfabric defines container_of */

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <signal.h>

struct fabric_library {
	void *handle;
	pthread_key_t inside; /* not NULL while the thread holds a fabric's lock */
	uint32_t api;         /* the version of the interface to ask for */
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
};

/*
 * exit() finalises libfabric while other threads still run. So a thread is counted in
 * fabric_callers while it may call libfabric, and makes no call once fabric_finalised is set.
 */
extern atomic_uint fabric_callers;
extern atomic_bool fabric_finalised;

/* Returns NULL, and logs why once, if it cannot be loaded. Call it under a fabric_guard. */
const struct fabric_library *fabric_library(void);

/*
 * As they load, open and close, some providers install signal handlers, start threads, or pin the
 * calling thread to a core. A guard around those steps puts back the program's handlers and
 * affinity, and makes new threads inherit a mask that blocks every signal.
 */
struct fabric_guard {
	struct sigaction actions[8];
	sigset_t mask;
	cpu_set_t affinity;
	bool has_affinity;
	int cancel_state;
};

void fabric_guard_begin(struct fabric_guard *guard);
void fabric_guard_end(const struct fabric_guard *guard);

#endif
