/* SPDX-License-Identifier: BSD-2-Clause */
/* Whatever the header parser accepts must lie within the input, and be written back unchanged. */
#include "openib_cma/header.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cma_header header;
	uint8_t again[CMA_MESSAGE_MAX];

	if (!cma_header_read(&header, data, size))
		return 0;

	size_t length = cma_header_write(again, &header, data + CMA_HEADER_SIZE);

	if (length > size || memcmp(again, data, length) != 0)
		abort();
	return 0;
}
