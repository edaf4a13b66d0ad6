/* SPDX-License-Identifier: BSD-2-Clause */
/* One call from the test to the child. Only the files of this folder use it. */
#ifndef TEST_CONFORMANCE_CALL_H
#define TEST_CONFORMANCE_CALL_H

#include "remote.h"

#include <stdalign.h>
#include <stdatomic.h>

/* Runs in the child after a successful call, and makes a result usable in the test's process. */
typedef void export_fn(void *result);

enum {
	CALL_ARGUMENT_SIZE = 256,
	CALL_MEMORY_SIZE = 16384,
	CALL_POINTERS = 8,
};

/* It lies in memory that both processes have mapped at the same address. */
struct call {
	DAT_RETURN (*function)(void *arguments);
	DAT_RETURN ret;
	alignas(16) char arguments[CALL_ARGUMENT_SIZE];

	/* Copies of what the pointer arguments point to. */
	struct pointee {
		void *original, *copy;
		size_t size, count;
		export_fn *export;
	} pointees[CALL_POINTERS];
	int pointee_count;
	size_t memory_used;
	alignas(16) char memory[CALL_MEMORY_SIZE];

	DAT_FD *descriptor; /* a result to pass to the test's process, or NULL */
	_Atomic pid_t client_thread, server_thread;
};

/* process.c: reserves a call, and then runs it, copies its results back and releases it. */
struct call *call_begin(void);
DAT_RETURN call_finish(struct call *call, DAT_RETURN (*function)(void *arguments));

/* marshal.c: returns the pointer to pass in place of `original`, which may be NULL. */
void *pass_memory(struct call *call, const void *original, size_t size, DAT_COUNT count,
		  export_fn *export);
DAT_IA_ADDRESS_PTR pass_address(struct call *call, DAT_IA_ADDRESS_PTR address);
const DAT_EP_PARAM *pass_ep_param(struct call *call, const DAT_EP_PARAM *param,
				  DAT_EP_PARAM_MASK mask);
DAT_REGION_DESCRIPTION pass_region(DAT_REGION_DESCRIPTION region, DAT_MEM_TYPE type);
void export_results(struct call *call);
void copy_results_back(const struct call *call);
/* Must be called before the fork. */
void prepare_exports(void);

export_fn export_handle, export_event, export_ia_attr, export_provider_attr, export_cno_param,
	export_cr_param, export_csp_param, export_ep_param, export_evd_param, export_lmr_param,
	export_psp_param, export_pz_param, export_rmr_param, export_rsp_param, export_srq_param;

#endif
