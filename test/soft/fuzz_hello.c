/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plays either end of a handshake, on either path. Each message starts out right, and the input
 * then changes some of its bytes and its length. The adapter may go on only after a true proof.
 */
#include "scene.h"

#include <poll.h>

enum {
	LOCAL = 1,
	LISTENS = 2,
	DATAGRAMS = 4,
	REJECTS = 8,
};

struct change {
	uint8_t offset[2], count; /* so many bytes follow, and are XORed in */
	uint8_t cut[2];           /* if not 0, the length to send, after which the peer hangs up */
};

static bool is_proved;

static bool has_news(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

/* Returns whether the peer is still there. */
static bool say(enum soft_message type, bool caller)
{
	struct soft_hello right = peer.ours;
	unsigned char *bytes = (unsigned char *)&peer.ours;
	uint8_t error[SHA256_DIGEST_SIZE];
	struct change change;

	peer.ours.type = type;
	memset(peer.ours.proof, 0, sizeof(peer.ours.proof));

	size_t size = soft_hello_size(&peer.ours);

	take(&change, sizeof(change));
	for (size_t i = 0; i < change.count; i++) {
		uint8_t byte;

		take(&byte, 1);
		bytes[(change.offset[0] + 256 * change.offset[1] + i) % size] ^= byte;
	}
	memcpy(error, peer.ours.proof, sizeof(error));
	if (type == SOFT_HELLO || type == SOFT_CHALLENGE)
		memcpy(right.nonce, peer.ours.nonce, sizeof(right.nonce));
	else
		memcpy(peer.ours.nonce, right.nonce, sizeof(right.nonce));
	raw_prove(&peer, caller);
	for (size_t i = 0; i < sizeof(error); i++)
		peer.ours.proof[i] ^= error[i];
	if (type == SOFT_REQUEST || type == SOFT_CHALLENGE)
		is_proved = peer.path == SHM || is_zero(error, sizeof(error));

	size_t cut = (change.cut[0] + 256 * change.cut[1]) % sizeof(peer.ours);

	shm_socket_send(peer.fd, bytes, cut ? cut : size, type >= SOFT_REQUEST ? peer.files : NULL);
	if (cut)
		shutdown(peer.fd, SHUT_WR);
	peer.ours = right;
	return !cut;
}

static void take_outcome(void)
{
	DAT_EVENT event = next_event(target.connect_evd);

	if ((int)event.event_number == DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED) {
		target.peer_ah = extension_of(&event).remote_ah;
		OK(dat_ib_ud_ah_free(target.ep, &target.peer_ah));
	} else if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
		return;
	}
	REQUIRE(is_proved);
}

static void call(enum path path, uint8_t choices)
{
	DAT_EVENT event = { 0 };

	raw_call(&peer, &target, path);
	peer.ours.datagram = !!(choices & DATAGRAMS);
	if (path == TCP && (!say(SOFT_HELLO, true) || raw_hear(&peer) != SOFT_CHALLENGE)) {
		while (raw_hear(&peer) >= 0)
			continue;
		return;
	}
	say(SOFT_REQUEST, true);
	EVENTUALLY(dat_evd_dequeue(target.cr_evd, &event) == DAT_SUCCESS || has_news(peer.fd));
	if (!event.event_number && dat_evd_dequeue(target.cr_evd, &event) != DAT_SUCCESS)
		return;
	REQUIRE(is_proved);

	DAT_CR_HANDLE request = ARRIVAL(event).cr_handle;

	/* The request may be for the other kind of endpoint. */
	if (choices & REJECTS || dat_cr_accept(request, target.ep, 0, NULL) != DAT_SUCCESS) {
		OK(dat_cr_reject(request, 0, NULL));
		return;
	}
	if (raw_hear(&peer) == SOFT_ACCEPT)
		say(SOFT_READY, true);
	take_outcome();
}

static int listeners[PATHS];

static void answer(enum path path, uint8_t choices)
{
	static DAT_CONN_QUAL qualifiers[PATHS];
	DAT_EVENT event;

	if (!qualifiers[path])
		listeners[path] = raw_listen(path, &qualifiers[path]);
	/* An earlier input may have asked the adapter to call again. */
	for (int fd; (fd = accept(listeners[path], NULL, NULL)) >= 0;)
		close(fd);
	start_calling(&target, qualifiers[path]);
	raw_answer(&peer, listeners[path], path);
	if (path == TCP) {
		EQUAL(raw_hear(&peer), SOFT_HELLO);
		say(SOFT_CHALLENGE, false);
	}
	if (raw_hear(&peer) == SOFT_REQUEST) {
		is_proved |= path == SHM;
		REQUIRE(is_proved);
		say(choices & REJECTS ? SOFT_REJECT : SOFT_ACCEPT, false);
	}
	EVENTUALLY(dat_ng_evd_peek(target.connect_evd, &event) == DAT_SUCCESS ||
		   has_news(listeners[path]));
	if (!has_news(listeners[path]))
		take_outcome();
}

void play(uint8_t choices)
{
	is_proved = false;
	target.ep = make_ep(&target, choices & DATAGRAMS ? datagram_attr() : usual_attr());
	(choices & LISTENS ? answer : call)(choices & LOCAL ? SHM : TCP, choices);
	raw_close(&peer);
	EQUAL(free_endpoint(), 0);
	expect_empty(target.cr_evd);
}
