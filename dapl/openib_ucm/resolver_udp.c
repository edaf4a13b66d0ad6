/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lookups over UDP. The question and the answer are each a bare handshake header, so an answer is
 * never larger than what provoked it. The answer's source block is the listening adapter's address.
 */
#include "openib_ucm/resolver.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Questions answered in one turn, so that a storm of them cannot keep the IA locked. */
#define BATCH 16

static void close_socket(struct dapl_ia *ia, struct dapl_watch *watch)
{
	if (!watch->ready)
		return;
	dapl_watch_cancel(ia, watch);
	close(watch->fd);
}

/* Opens a watched socket, with one IP-level option switched on. Returns 0 or an errno. */
static int open_socket(struct dapl_ia *ia, struct dapl_watch *watch, int option,
		       dapl_watch_fn *ready)
{
	const int on = 1;
	int fd = dapl_descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd < 0)
		return errno;
	setsockopt(fd, IPPROTO_IP, option, &on, sizeof(on));
	if (dapl_watch_add(ia, watch, fd, EPOLLIN, ready) == DAT_SUCCESS)
		return 0;
	close(fd);
	return ENOMEM;
}

/*
 * The answer must come from the address that was asked, or the peer's connected socket drops it.
 * This turns the control message that came with a question into one that says so. It returns false
 * for a broadcast, which gets no answer.
 */
static bool set_source_address(struct msghdr *header)
{
	struct cmsghdr *control = CMSG_FIRSTHDR(header);
	struct in_pktinfo info;

	if (!control || control->cmsg_level != IPPROTO_IP || control->cmsg_type != IP_PKTINFO)
		return false;
	memcpy(&info, CMSG_DATA(control), sizeof(info));
	info.ipi_ifindex = 0;
	memcpy(CMSG_DATA(control), &info, sizeof(info));
	return info.ipi_addr.s_addr == info.ipi_spec_dst.s_addr;
}

/* Returns false when no question is waiting. */
static bool answer_one(const struct ucm_responder *responder)
{
	const struct ucm_resolver *resolver = responder->resolver;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))];
	uint8_t bytes[WIRE_MAX_SIZE];
	struct iovec payload = { bytes, sizeof(bytes) };
	struct sockaddr_in from;
	struct msghdr header = { .msg_name = &from,
				 .msg_namelen = sizeof(from),
				 .msg_iov = &payload,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control) };
	struct wire_message message;
	ssize_t length = recvmsg(responder->watch.fd, &header, 0);

	if (length < 0)
		return false;
	if (!wire_decode_lookup(&message, WIRE_LOOKUP, bytes, (size_t)length) ||
	    !set_source_address(&header)) {
		dapl_count(resolver->ia, DCNT_IA_CM_ERR_UNEXPECTED);
		return true;
	}

	struct route_peer self = route_ucm_self(resolver->port, resolver->qpn);

	message = (struct wire_message){ .op = WIRE_FOUND,
					 .source = route_ucm_block(resolver->port, &self),
					 .extension = route_extension(resolver->port) };
	payload.iov_len = wire_encode(&message, false, bytes);
	/* If this fails, the peer asks again. */
	sendmsg(responder->watch.fd, &header, 0);
	return true;
}

static void on_questions(struct dapl_watch *watch, uint32_t events)
{
	(void)events;
	for (int i = 0; i < BATCH; i++)
		if (!answer_one(container_of(watch, struct ucm_responder, watch)))
			return;
}

static void udp_unlisten(struct ucm_responder *responder)
{
	close_socket(responder->resolver->ia, &responder->watch);
}

static int udp_listen(struct ucm_responder *responder)
{
	union dapl_address any = { .in = { .sin_family = AF_INET,
					   .sin_port = htons(responder->port) } };

	if (!responder->resolver->settings->udp_lookup)
		return 0;

	int error =
		open_socket(responder->resolver->ia, &responder->watch, IP_PKTINFO, on_questions);

	if (!error && bind(responder->watch.fd, &any.sa, sizeof(any.in))) {
		error = errno;
		udp_unlisten(responder);
	}
	return error;
}

static void fail(struct ucm_lookup *lookup, int error)
{
	if (error == ECONNREFUSED)
		ucm_lookup_failed(lookup, UCM_NO_LISTENER, NULL);
	else if (error == EMFILE || error == ENFILE)
		ucm_lookup_failed(lookup, UCM_NO_RESOURCES,
				  "no descriptor is free; raise the limit with ulimit -n");
	else if (error == ENOMEM || error == ENOBUFS)
		ucm_lookup_failed(lookup, UCM_NO_RESOURCES, "memory has run out");
	else
		ucm_lookup_failed(lookup, UCM_NO_PATH,
				  "there is no IP route to the host, or a firewall refuses");
}

static void on_answer(struct dapl_watch *watch, uint32_t events)
{
	struct ucm_lookup *lookup = container_of(watch, struct ucm_lookup, watch);
	const struct route_port *port = lookup->resolver->port;
	uint8_t bytes[WIRE_MAX_SIZE];
	struct wire_message answer;
	ssize_t length = recv(watch->fd, bytes, sizeof(bytes), 0);

	(void)events;
	if (length < 0) {
		if (errno != EAGAIN && errno != EINTR)
			fail(lookup, errno);
		return;
	}
	if (!wire_decode_lookup(&answer, WIRE_FOUND, bytes, (size_t)length)) {
		/* Some other service has the port. */
		dapl_count(lookup->resolver->ia, DCNT_IA_CM_ERR_UNEXPECTED);
		fail(lookup, ECONNREFUSED);
		return;
	}

	struct route_peer peer;
	const char *mismatch = route_mismatch(port, &answer);

	if (!mismatch && !route_ucm_peer(port, &answer.source, &peer))
		mismatch = "its LID or GID is of no use to this port; compare DAPL_IB_GID_INDEX";
	if (mismatch)
		ucm_lookup_failed(lookup, UCM_NO_PATH, mismatch);
	else
		ucm_lookup_found(lookup, &peer);
}

/* With IP_RECVERR, an unreachable host is reported as well as a closed port. */
static int connect_socket(struct ucm_lookup *lookup)
{
	int error = open_socket(lookup->resolver->ia, &lookup->watch, IP_RECVERR, on_answer);

	if (!error && connect(lookup->watch.fd, &lookup->target.sa, sizeof(lookup->target.in)))
		error = errno;
	return error;
}

static void udp_ask(struct ucm_lookup *lookup)
{
	const struct wire_message question = { .op = WIRE_LOOKUP };
	uint8_t bytes[WIRE_MAX_SIZE];
	int error = lookup->watch.ready ? 0 : connect_socket(lookup);

	/* A full queue is as good as a lost packet. */
	if (!error && send(lookup->watch.fd, bytes, wire_encode(&question, false, bytes), 0) < 0 &&
	    errno != EAGAIN && errno != ENOBUFS)
		error = errno;
	if (error)
		fail(lookup, error);
	else
		ucm_lookup_sent(lookup);
}

static void udp_stop(struct ucm_lookup *lookup)
{
	close_socket(lookup->resolver->ia, &lookup->watch);
}

const struct ucm_resolver_ops ucm_udp_ops = { udp_listen, udp_unlisten, udp_ask, udp_stop };
