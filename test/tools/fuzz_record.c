/* SPDX-License-Identifier: BSD-2-Clause */
/* A side-channel record that parses must mean the same once it is written out again. */
#include "support/channel.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char record[TOOL_RECORD_SIZE] = "";
	struct tool_peer peer, again;

	memcpy(record, data, MIN(size, sizeof(record)));
	if (!tool_record_parse(record, &peer))
		return 0;

	tool_record_format(record, &peer.address.any, peer.name);
	bool parsed = tool_record_parse(record, &again);
	assert(parsed && !strcmp(peer.name, again.name));
	assert(!memcmp(&peer.address.v6, &again.address.v6, sizeof(peer.address.v6)));
	return 0;
}
