/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/object/settings.h"

#define FIELD(name) offsetof(struct dapl_settings, name)

/* The last three columns are the default, the minimum and the maximum. */
const struct dapl_setting dapl_setting_table[] = {
	{ "DAPL_DBG_TYPE", DAPL_SETTING_TUNING, FIELD(log_mask), "providers",
	  "What providers log: 1 errors, 2 warnings, 4 events, 8 connections, 0x10 endpoints, "
	  "0x20 devices and failed calls, 0x80 failed transfers, 0x1000 counters, 0x1000000 the version",
	  0x3, INT32_MIN, UINT32_MAX },
	{ "DAPL_DBG_LEVEL", DAPL_SETTING_TUNING, FIELD(log_mask_extra), "providers",
	  "More bits for DAPL_DBG_TYPE", 0, INT32_MIN, UINT32_MAX },
	{ "DAPL_DBG_DEST", DAPL_SETTING_TUNING, FIELD(log_to), "providers",
	  "Where providers log: 1 standard error, 2 syslog, 3 both", 1, 0, 3 },
	{ "DAPL_WR_MAX", DAPL_SETTING_TUNING, FIELD(wr_max), "providers",
	  "Cap on the advertised depth of queues; 0 is the device's limit", 0, 0, INT32_MAX },
	{ "DAPL_WAIT_SPIN_US", DAPL_SETTING_TUNING, FIELD(wait_spin_us), "providers",
	  "Microseconds that dat_evd_wait polls before it sleeps", 50, 0, 1000000 },
	{ "DAPL_BACKLOG", DAPL_SETTING_TUNING, FIELD(backlog), "providers",
	  "Connection requests that an EVD holds even if it is shorter; more are refused", 8192, 0,
	  16384 },
	{ "DAPL_CONNECT_GRACE_MS", DAPL_SETTING_TUNING, FIELD(connect_grace_ms), "providers",
	  "Milliseconds for which a connect that finds no listener tries again", 500, 0, 3600000 },
	{ "DAPL_ACCEPT_TIMEOUT_MS", DAPL_SETTING_TUNING, FIELD(accept_timeout_ms), "providers",
	  "Milliseconds that an accept waits for the peer to finish the handshake", 120000, 1,
	  86400000 },
	{ "DAPL_DRAIN_TIMEOUT_MS", DAPL_SETTING_TUNING, FIELD(drain_timeout_ms), "providers",
	  "Milliseconds that a graceful disconnect waits for requests that do not move", 30000, 0,
	  86400000 },
	{ "DAPL_RNR_RETRY", DAPL_SETTING_TUNING, FIELD(rnr_retry), "providers",
	  "Retries of a send that finds no receive; 7 is endless", 7, 0, 7 },
	{ "DAPL_RNR_TIMER", DAPL_SETTING_TUNING, FIELD(rnr_timer), "providers",
	  "InfiniBand code for the delay between those retries; 12 is 0.64 ms", 12, 0, 31 },
	{ "DAPL_PORT_RANGE", DAPL_SETTING_PORTS, FIELD(port_range), "providers",
	  "LOW-HIGH: the IP ports among which the library chooses", 0, 1024, 65535 },
	{ "DAPL_HELLO_TIMEOUT_MS", DAPL_SETTING_TUNING, FIELD(hello_timeout_ms), "providers",
	  "Milliseconds that a new peer has to deliver its request", 10000, 1, 3600000 },
	{ 0 },
};
