/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A mock of the kernel's RDMA interface, above which rdma-core's real libraries and drivers run
 * with their own limits and refusals. It answers the control path and moves no data. Linking it
 * into a program replaces the few system calls through which rdma-core reaches the kernel.
 */
#ifndef TEST_VERBS_MOCK_H
#define TEST_VERBS_MOCK_H

#include <rdma/ib_user_verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOCK_DEVICE "mock0"
#define MOCK_GUID 0x0202020202020202ULL /* the same in either byte order */

enum {
	MOCK_PKEYS = 4,
	MOCK_VECTORS = 4,
};

/* A card as its kernel driver describes it. */
struct mock_card {
	const char *driver; /* as rdma-core calls it */
	uint16_t pci_vendor, pci_device;
	unsigned abi_version;
	const char *node_type;
	bool ethernet;
	bool no_rc, no_ud; /* the kernel refuses QPs of these types */
	bool resizes_cqs;
	struct ib_uverbs_query_device_resp limits;

	/* These fill in the driver's own part of a reply. The second may be NULL. */
	void (*describe_context)(void *reply);
	void (*describe_qp)(const struct ib_uverbs_create_qp *request,
			    struct ib_uverbs_create_qp_resp *reply);
};

enum mock_card_id {
	MOCK_MLX5,
	MOCK_MLX4,
	MOCK_BNXT_RE,
	MOCK_IRDMA,
	MOCK_CARDS_WITH_RC,
	MOCK_EFA = MOCK_CARDS_WITH_RC,
};

extern const struct mock_card mock_cards[];

/* The kernel's state. A test may change the first group before it opens the device. */
extern struct mock {
	struct mock_card card;
	uint16_t interface_pkey; /* of the interface that librdmacm binds to */
	bool withhold_last_wqe;

	atomic_int objects;  /* PDs, regions, windows, CQs, QPs, SRQs and address handles */
	atomic_uint vectors; /* a bit for each completion vector that a CQ was given */
	atomic_int connected_qps;
	atomic_int undrained_qps; /* destroyed while their last-WQE event was still unread */
	atomic_int pkey_index;    /* the last that a QP was given */
	struct ib_uverbs_create_qp last_qp;
} mock;

/* Builds a sysfs tree with this card under `directory`, and points rdma-core at it. */
void mock_start(const struct mock_card *card, const char *directory);
void mock_set_pkey(unsigned index, uint16_t pkey);
/* Sends an event for the port, such as IBV_EVENT_PKEY_CHANGE, to the context opened last. */
void mock_port_event(unsigned type);

/* For the mock's own files: carry out one command. They return 0 or an errno. */
int mock_uverbs_command(int fd, const void *bytes);
int mock_rdma_cm_command(const void *bytes);

#endif
