/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's counters for a port. They count for all its users, and a driver has only some. */
#include "openib_common/objects.h"

#include <limits.h>
#include <stdlib.h>

#define CM(counter, file)                                                                          \
	{                                                                                          \
		DCNT_IA_CM, DCNT_IA_CM_##counter, "cm_" file                                       \
	}
#define LINK(counter, file)                                                                        \
	{                                                                                          \
		DCNT_IA_LNK, DCNT_IA_LNK_##counter, "counters/" file                               \
	}
#define DIAG(counter, file)                                                                        \
	{                                                                                          \
		DCNT_IA_DIAG, DCNT_IA_DIAG_ERR_##counter, "hw_counters/" file                      \
	}

static const struct {
	DAT_IA_COUNTER_TYPE type;
	DAT_IA_COUNTERS counter;
	const char *file;
} sources[] = {
	/* Only those that the core does not count for itself. */
	CM(RTU_TX, "tx_msgs/rtu"),
	CM(DREP_TX, "tx_msgs/drep"),
	CM(DREP_RX, "rx_msgs/drep"),
	CM(MRA_TX, "tx_msgs/mra"),
	CM(MRA_RX, "rx_msgs/mra"),
	CM(ERR_REQ_DUP, "rx_duplicates/req"),
	CM(ERR_REP_DUP, "rx_duplicates/rep"),
	CM(ERR_RTU_DUP, "rx_duplicates/rtu"),
	CM(ERR_DREQ_DUP, "rx_duplicates/dreq"),
	CM(ERR_MRA_DUP, "rx_duplicates/mra"),
	CM(ERR_REQ_RETRY, "tx_retries/req"),
	CM(ERR_REP_RETRY, "tx_retries/rep"),
	CM(ERR_DREQ_RETRY, "tx_retries/dreq"),

	LINK(ERR_RCV, "port_rcv_errors"),
	LINK(ERR_RCV_REM_PHYS, "port_rcv_remote_physical_errors"),
	LINK(ERR_RCV_CONSTRAINT, "port_rcv_constraint_errors"),
	LINK(ERR_XMT_DISCARDS, "port_xmit_discards"),
	LINK(ERR_XMT_CONTRAINT, "port_xmit_constraint_errors"),
	LINK(ERR_INTEGRITY, "local_link_integrity_errors"),
	LINK(ERR_EXC_BUF_OVERRUN, "excessive_buffer_overrun_errors"),
	LINK(WARN_RCV_SW_RELAY, "port_rcv_switch_relay_errors"),
	LINK(WARN_XMT_WAIT, "port_xmit_wait"),

	/* mlx4 */
	DIAG(RQ_RAE, "rq_num_rae"),
	DIAG(RQ_OOS, "rq_num_oos"),
	DIAG(RQ_RIRE, "rq_num_rire"),
	DIAG(RQ_UDSDPRD, "rq_num_udsdprd"),
	DIAG(SQ_RAE, "sq_num_rae"),
	DIAG(SQ_OOS, "sq_num_oos"),
	DIAG(SQ_RIRE, "sq_num_rire"),
	DIAG(SQ_RREE, "sq_num_rree"),
	DIAG(SQ_TREE, "sq_num_tree"),
	/* mlx5 */
	DIAG(RQ_RAE, "resp_remote_access_errors"),
	DIAG(RQ_OOS, "out_of_sequence"),
	DIAG(SQ_RAE, "req_remote_access_errors"),
	DIAG(SQ_OOS, "packet_seq_err"),
	DIAG(SQ_RIRE, "req_remote_invalid_request"),
	/* Soft-RoCE */
	DIAG(RQ_OOS, "out_of_seq_request"),
	DIAG(SQ_OOS, "rcvd_seq_err"),
	DIAG(SQ_RREE, "retry_rnr_exceeded_err"),
	DIAG(SQ_TREE, "retry_exceeded_err"),
};

_Static_assert(ARRAY_SIZE(sources) <= VERBS_SAMPLES, "each source has a sample");

/* 0 for a counter that the port lacks. */
static uint64_t read_counter(const struct verbs_ia *verbs, const char *name)
{
	char path[PATH_MAX];
	char text[32];

	snprintf(path, sizeof(path), "%s/ports/%u/%s", verbs->context->device->ibdev_path,
		 verbs->port_number, name);

	FILE *file = fopen(path, "re");

	if (!file)
		return 0;

	uint64_t value = fgets(text, sizeof(text), file) ? strtoull(text, NULL, 10) : 0;

	fclose(file);
	return value;
}

void verbs_sample_counters(struct dapl_ia *ia, DAT_IA_COUNTER_TYPE type, bool start)
{
	struct verbs_ia *verbs = verbs_ia(ia);
	unsigned bit = 1U << type;

	if (!start && !(verbs->sampling & bit))
		return;
	verbs->sampling = start ? verbs->sampling | bit : verbs->sampling & ~bit;

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (sources[i].type != type)
			continue;

		uint64_t value = read_counter(verbs, sources[i].file);

		if (!start && value > verbs->samples[i])
			dapl_count_add(ia, sources[i].counter, value - verbs->samples[i]);
		verbs->samples[i] = value;
	}
}
