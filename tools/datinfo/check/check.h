/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * datinfo --check: tries the features and limits that an adapter advertises.
 *
 * There are two ends, on one host or on two, joined by a control socket. The client names each
 * check in turn. Both ends then run the same function, each in a new child process that opens the
 * adapter, so a crash or a hang costs only that check. The function asks `end->active` which part
 * to play. Afterwards the ends exchange their results, and both can print the whole report.
 *
 * The conformance suite runs the same checks, and leaves to them the sizes and shapes of transfers.
 */
#ifndef TOOLS_DATINFO_CHECK_CHECK_H
#define TOOLS_DATINFO_CHECK_CHECK_H

#include "datinfo/datinfo.h"
#include "support/link.h"

enum {
	TEXT_SIZE = 2000,
	MAX_CHECKS = 64,
	MAX_OFFSET = 16,
	SMALL = 200, /* the size of a message when any would do */
};

/* These values travel on the control socket. */
enum verdict {
	PASSED,
	SKIPPED,     /* an adapter does not advertise the feature */
	NOT_RUN,     /* the ends cannot connect, or time has run out */
	PEER_FAILED, /* this end stopped because the other had failed */
	FAILED,
};

struct result {
	enum verdict verdict;
	char text[TEXT_SIZE]; /* how far the check went, or why it was skipped, or what failed */
};

/* How far the checks go towards the adapter's limits. */
struct effort {
	size_t sweep;  /* sizes of each kind are tried up to this */
	size_t stride; /* between the smallest of those */
	size_t send_size, rdma_size;
	long depth, objects;
	bool timed; /* sizes stop growing when a step is slow */
};

extern const struct effort full_effort, quick_effort;

/* One end of one check. */
struct end {
	int control;
	bool active;   /* this end connects and posts requests; at first, that is the client */
	size_t memory; /* the most that a check may register, in bytes */
	struct effort effort;
	struct result *result;

	struct tool_adapter adapter;
	struct tool_scope scope;
	DAT_EVD_HANDLE requests;
	struct tool_dest peer;

	/* Set by prepare_transfers(). */
	struct tool_link link;
	struct tool_buffer buffer, notice;
	DAT_RMR_TRIPLET remote;
	unsigned seed;
	bool immediate, same_byte_order; /* at both ends */

	/* If not 0, these vary transfer(). */
	size_t offset;       /* of the message in both buffers; up to MAX_OFFSET */
	long total_segments; /* of a send and its receive, which otherwise have as many each */
};

struct check {
	const char *name;
	void (*run)(struct end *end);
};

/* These run in this order, starting with a plain connect. Each table ends with a null name. */
extern const struct check connection_checks[], operation_checks[], memory_checks[], limit_checks[];

/* control.c */
enum message_kind {
	MESSAGE_HELLO = 1, /* text: the end's description; words: the checks' version */
	MESSAGE_START,     /* words: the check's index, the seconds that it may take, and `quick` */
	MESSAGE_SYNC,      /* from a check to its other half */
	MESSAGE_RESULT,    /* words: the verdict; text: as in struct result */
	MESSAGE_DONE,
};

struct message {
	enum message_kind kind;
	uint64_t words[3];
	char text[TEXT_SIZE];
};

void control_send(int control, const struct message *message);
/* The kind of the next message, which stays unread. */
enum message_kind control_peek(int control, long seconds);
struct message control_receive(int control, long seconds);

/* lockstep.c: what the checks are written with. Both ends must make the same calls. */
typedef DAT_RETURN open_fn(struct tool_adapter *adapter, const void *which);

size_t count_checks(void);
/* Returns null past the last. */
const struct check *check_at(uint64_t index);
/* Opens the adapter, runs the check, closes the adapter, and fills in end->result. */
void run_check(struct end *end, const struct check *check, open_fn *open, const void *which);
/* Returns once the other end has got as far. */
void barrier(struct end *end);
/* Returns the smaller of the two ends' values. */
long agree(struct end *end, long value);
/* Skips the check unless both ends have the feature. */
void need_both(struct end *end, bool present, const char *feature);
/* Says how far the check went. */
void note(struct end *end, const char *format, ...) TOOL_PRINTF(2);
/* Returns the other end's triplet. */
DAT_RMR_TRIPLET swap_triplets(struct end *end, DAT_RMR_TRIPLET own);
/* Makes both ends listen, and sets end->peer. With an endpoint to reserve, makes an RSP. */
void listen_for_peer(struct end *end, DAT_EP_HANDLE reserved);
/* The active end connects, and the other accepts. Returns the established event. */
DAT_EVENT connect_link(struct end *end, struct tool_link *link);

/* transfer.c */
enum operation {
	SEND,
	WRITE,
	READ,
	WRITE_IMMEDIATE,
};

/* Connects end->link, registers a buffer for transfers of up to `size`, and sets end->remote. */
void prepare_transfers(struct end *end, const struct tool_shape *shape, size_t size);
/* The active end posts one request, and the end that gets the data checks every byte. */
void transfer(struct end *end, enum operation operation, size_t size, long segments);
DAT_RETURN post_request(const struct end *end, enum operation operation, long segments,
			DAT_LMR_TRIPLET *local, uint64_t cookie, DAT_COMPLETION_FLAGS flags);
/* Waits for the successful completion with this cookie. */
DAT_EVENT complete(struct end *end, DAT_EVD_HANDLE evd, uint64_t cookie, size_t size);
/* `operation` is a DAT_DTOS or a DAT_IB_DTOS, and only the latter has a `type`. */
void verify_kind(const DAT_EVENT *event, int operation, DAT_IB_EXT_TYPE type);

extern const struct tool_shape small_endpoint;
DAT_LMR_TRIPLET buffer_head(const struct end *end, size_t size);
bool can_read(const struct end *end);
/* Fills the active end's buffer with a small message, and has the other end post a receive. */
void prepare_message(struct end *end);
/* Waits for that message, and checks it. */
DAT_EVENT receive_message(struct end *end);

/* Bytes that depend on their position in a message, and are never zero. */
void fill_pattern(uint8_t *data, size_t size, size_t position);
void verify_pattern(const uint8_t *data, size_t size, size_t position);

/* system.c: lines of "key: value" about the adapter and its host, for a bug report. */
void describe_system(char text[TEXT_SIZE], const struct datr_entry *entry,
		     const struct finding *finding);
/* The bytes that this process can take without harm, by the system and by its cgroup. */
uint64_t available_memory(void);

/* summary.c. Of each pair, [0] is this end and [1] is the other. */
struct summary {
	bool json, two_hosts;
	char systems[2][TEXT_SIZE];
	size_t count;
	struct outcome {
		const char *name;
		struct result results[2];
	} outcomes[MAX_CHECKS];
};

/* Adds an outcome, and prints its line unless the output is JSON. */
void summary_add(struct summary *summary, const struct outcome *outcome);
/* Prints the block for a bug report, or the JSON. Returns whether every check passed. */
bool summary_print(const struct summary *summary);

#endif
