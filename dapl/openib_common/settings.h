/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings of cma, scm and ucm. The table in settings.c says what each means. */
#ifndef OPENIB_COMMON_SETTINGS_H
#define OPENIB_COMMON_SETTINGS_H

#include "base/settings.h"

struct verbs_settings {
	int64_t max_inline;
	int64_t ack_timer;
	int64_t ack_retry;
	int64_t keepalive_ms;
	int64_t fork_safe;
	int64_t arp_timeout_ms;
	int64_t arp_retries;
	int64_t route_timeout_ms;
	int64_t route_retries;
	int64_t tos;
	int64_t ib_mtu;
	int64_t pkey;
	int64_t sl;
	int64_t gid_index;
	int64_t global_routing;
	int64_t hop_limit;
	int64_t traffic_class;
	const char *scm_netdev;
	int64_t ucm_rep_ms;
	int64_t ucm_rtu_ms;
	int64_t ucm_drep_ms;
	int64_t ucm_dreq_retries;
	int64_t ucm_backoff_percent;
	int64_t ucm_timewait_ms;
	int64_t ucm_qp_size;
	int64_t ucm_req_retries;
	int64_t udp_lookup;
};

extern const struct dapl_setting verbs_setting_table[];

#endif
