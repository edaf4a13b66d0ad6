/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What one device does differently from another, beyond what its attributes say. This is settled
 * when the adapter is opened, and no other file asks who made the device.
 */
#ifndef OPENIB_COMMON_TRAITS_H
#define OPENIB_COMMON_TRAITS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct verbs_traits {
	/* These cannot be probed, and come from a table of makers. */
	bool reorders_reads;      /* a send or a write may complete ahead of an earlier read */
	bool needs_a_segment;     /* in every receive and read, if only an empty one */
	bool raw_invalidate_flag; /* completions carry the kernel's flag, not IBV_WC_WITH_INV */
	bool silent_failures; /* they do not wake a CQ that is armed for solicited completions */
	bool no_last_wqe_event;
	bool unsafe_cq_resize; /* a resize that fails ruins the CQ, so none is tried */

	/* These are found by making each kind of object once. */
	bool resizes_cqs;
	bool datagrams;
	bool srqs;
	bool pz_windows, ep_windows;
	uint32_t segments; /* the most that any kind of queue takes in one WR */
	uint32_t rc_inline, ud_inline;
};

/*
 * Fills in the traits, with inline sizes of at most `inline_size`. Returns 0, EOPNOTSUPP if the
 * device has no reliable connections, or another errno if the probes could not be made. In that
 * case the traits are what the device claims. `cq` is a CQ with no users, or NULL with errno set.
 */
int verbs_find_traits(struct verbs_traits *traits, const struct ibv_device_attr *device,
		      struct ibv_cq *cq, uint32_t inline_size);

#endif
