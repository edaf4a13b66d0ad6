/* SPDX-License-Identifier: BSD-2-Clause */
/* Names for what DAT numbers, and the lines that tell a user what went wrong. */
#include "common/object/object.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Within this time an adapter does not repeat the last warning. */
#define REPEAT_PERIOD (10 * DAPL_SECOND)

static bool is_enabled(void)
{
	return dapl_log_enabled(DAPL_LOG_ERROR | DAPL_LOG_WARN | DAPL_LOG_DTO);
}

/* A peer that is refused will often try again, many times. */
static bool is_repeat(const struct dapl_ia *ia, const char *text)
{
	static _Atomic(uint64_t) last_hash;
	static _Atomic(int64_t) last_time;
	uint64_t hash = ia->obj.id;
	int64_t now = dapl_now();

	for (; *text; text++)
		hash = hash * 131 + (unsigned char)*text;
	if (atomic_exchange(&last_hash, hash) == hash && now - last_time < REPEAT_PERIOD)
		return true;
	last_time = now;
	return false;
}

void dapl_warn(const struct dapl_ia *ia, const char *format, ...)
{
	char text[512];
	va_list args;

	if (!is_enabled())
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!is_repeat(ia, text))
		dapl_log_fault("%s: %s", dapl_ia_name(ia), text);
}

const char *dapl_operation_name(unsigned operation)
{
	static const char *const names[] = {
		[DAT_DTO_SEND] = "send",
		[DAT_DTO_RDMA_WRITE] = "RDMA write",
		[DAT_DTO_RDMA_READ] = "RDMA read",
		[DAT_DTO_BIND_MW] = "window bind",
		[DAT_IB_DTO_RDMA_WRITE_IMMED] = "RDMA write with immediate",
		[DAT_IB_DTO_FETCH_ADD] = "fetch-and-add",
		[DAT_IB_DTO_CMP_SWAP] = "compare-and-swap",
		[DAT_IB_DTO_SEND_UD] = "datagram send",
		[DAT_IB_DTO_RECV_UD] = "datagram receive",
	};

	return operation < ARRAY_SIZE(names) && names[operation] ? names[operation] : "receive";
}

#define EVENT(name)                                                                                \
	case name:                                                                                 \
		return #name

const char *dapl_event_name(DAT_EVENT_NUMBER number)
{
	switch ((unsigned)number) {
		EVENT(DAT_CONNECTION_REQUEST_EVENT);
		EVENT(DAT_CONNECTION_EVENT_ESTABLISHED);
		EVENT(DAT_CONNECTION_EVENT_PEER_REJECTED);
		EVENT(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
		EVENT(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
		EVENT(DAT_CONNECTION_EVENT_DISCONNECTED);
		EVENT(DAT_CONNECTION_EVENT_BROKEN);
		EVENT(DAT_CONNECTION_EVENT_TIMED_OUT);
		EVENT(DAT_CONNECTION_EVENT_UNREACHABLE);
		EVENT(DAT_ASYNC_ERROR_EVD_OVERFLOW);
		EVENT(DAT_ASYNC_ERROR_IA_CATASTROPHIC);
		EVENT(DAT_ASYNC_ERROR_EP_BROKEN);
		EVENT(DAT_ASYNC_ERROR_TIMED_OUT);
		EVENT(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR);
		EVENT(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
		EVENT(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
		EVENT(DAT_IB_UD_CONNECTION_REJECT_EVENT);
		EVENT(DAT_IB_UD_CONNECTION_ERROR_EVENT);
	default:
		return "another event";
	}
}

const char *dapl_peer_name(const struct dapl_ep *ep, char text[DAPL_PEER_NAME_SIZE])
{
	char address[INET6_ADDRSTRLEN];

	if (ep->remote_pid)
		snprintf(text, DAPL_PEER_NAME_SIZE, "process %d on %s", ep->remote_pid,
			 ep->remote_host);
	else if (ep->local_port)
		dapl_address_text(&ep->remote, text);
	else
		snprintf(text, DAPL_PEER_NAME_SIZE, "%s qualifier %" PRIu64,
			 dapl_address_text(&ep->remote, address), (uint64_t)ep->remote_port);
	return text;
}

#define STATUS(status, cause) [status] = { #status, cause }

static const struct {
	const char *name, *cause;
} statuses[] = {
	STATUS(DAT_DTO_ERR_LOCAL_LENGTH, "the message is longer than the buffer that was posted"),
	STATUS(DAT_DTO_ERR_LOCAL_EP,
	       "the request does not suit the endpoint, or its buffer is too short"),
	STATUS(DAT_DTO_ERR_LOCAL_PROTECTION,
	       "a local segment lies outside its region, lacks the rights, or its region was freed"),
	STATUS(DAT_DTO_ERR_BAD_RESPONSE, "the peer's answer made no sense"),
	STATUS(DAT_DTO_ERR_REMOTE_ACCESS,
	       "the remote key, address, length or rights are wrong, or the peer freed the region"),
	STATUS(DAT_DTO_ERR_REMOTE_RESPONDER,
	       "the peer's receive is too short or unusable, or an atomic is not aligned"),
	STATUS(DAT_DTO_ERR_TRANSPORT,
	       "the peer stopped answering: its process, its host or the link is down"),
	STATUS(DAT_DTO_ERR_RECEIVER_NOT_READY,
	       "the peer posted no receive within DAPL_RNR_RETRY tries"),
	STATUS(DAT_DTO_ERR_PARTIAL_PACKET, "only part of the message arrived"),
	STATUS(DAT_RMR_OPERATION_FAILED, "the window's range or rights do not fit its region"),
};

void dapl_report_failure(const struct dapl_wqe *wqe, DAT_DTO_COMPLETION_STATUS status)
{
	const struct dapl_ep *ep = dapl_wqe_ep(wqe);
	bool known = status < ARRAY_SIZE(statuses) && statuses[status].name;
	char peer[DAPL_PEER_NAME_SIZE] = "a datagram peer";

	/* A datagram endpoint's `remote` is only its latest handshake's, and changes unlocked. */
	if (!ep->datagram)
		dapl_peer_name(ep, peer);
	if (is_enabled())
		dapl_log_fault("%s: %s of %" PRIu32
			       " bytes, with %s, failed with %s; likely cause: %s",
			       dapl_ia_name(ep->obj.ia), dapl_operation_name(wqe->dto.operation),
			       wqe->dto.transfered_length, peer,
			       known ? statuses[status].name : "an unknown status",
			       known ? statuses[status].cause : "a fault of the device");
}

void dapl_report_break(const struct dapl_ep *ep, const char *cause)
{
	char peer[DAPL_PEER_NAME_SIZE];

	if (is_enabled())
		dapl_log_fault(
			"%s: the connection with %s ends with DAT_CONNECTION_EVENT_BROKEN; likely cause: %s",
			dapl_ia_name(ep->obj.ia), dapl_peer_name(ep, peer),
			cause ? cause
			      : "the peer failed or refused a transfer, or the path to it is down");
}
