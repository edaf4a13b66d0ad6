/* SPDX-License-Identifier: BSD-2-Clause */
/* A build without libfabric. No fabric opens, so the other calls exist only for the linker. */
#include "base/log.h"
#include "net/fabric/stream.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */

DAT_RETURN fabric_open(const struct fabric_config *config, struct fabric **fabric)
{
	dapl_log(DAPL_LOG_ERROR, "fabric=%s needs libfabric, and this library was built without it",
		 config->provider);
	return DAPL_OPEN_NO_DEVICE;
}

void fabric_close(struct fabric *fabric)
{
}

unsigned fabric_poll(struct fabric *fabric, bool wait, void **owners, unsigned max)
{
	return 0;
}

bool fabric_is_reentered(const struct fabric *fabric)
{
	return false;
}

bool fabric_watch(struct fabric *fabric, int epoll_fd)
{
	return false;
}

void fabric_arm(struct fabric *fabric)
{
}

int fabric_stream_open(struct fabric *fabric, void *owner, struct fabric_stream **stream,
		       struct fabric_stream_name *name)
{
	return ENOSYS;
}

int fabric_stream_join(struct fabric_stream *stream, const struct fabric_stream_name *peer)
{
	return ENOSYS;
}

void fabric_stream_close(struct fabric_stream *stream)
{
}

ssize_t fabric_stream_write(struct fabric_stream *stream, const struct iovec *iov, unsigned count)
{
	return -ENOSYS;
}

ssize_t fabric_stream_read(struct fabric_stream *stream, const struct iovec *iov, unsigned count)
{
	return -ENOSYS;
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
