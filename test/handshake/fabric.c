/* SPDX-License-Identifier: BSD-2-Clause */
#include "handshake/fabric.h"

#include <stdlib.h>
#include <string.h>

#define LATENCY (5 * DAPL_US)
#define SEND_TIME (2 * DAPL_US)
#define RECEIVE_TIME (50 * DAPL_US)

enum {
	LISTENING_PORT = 7
};

struct sim_event {
	struct dapl_heap_node node;
	enum {
		SENT,
		ARRIVED,
		RECEIVED,
		DECIDED,
	} kind;
	struct process *from, *to;
	struct attempt *attempt;
	size_t length;
	uint8_t bytes[WIRE_MAX_SIZE];
};

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		abort();
	return memory;
}

static struct process *process_of(struct ucm_machine *machine)
{
	return container_of(machine, struct process, machine);
}

static int64_t random_below(struct fabric *fabric, int64_t limit)
{
	return limit ? rand_r(&fabric->seed) % limit : 0;
}

static void schedule(struct fabric *fabric, const struct sim_event *what, int64_t delay)
{
	struct sim_event *sim_event = allocate(1, sizeof(*sim_event));

	*sim_event = *what;
	sim_event->node = (struct dapl_heap_node){ 0 };
	dapl_heap_put(&fabric->events, &sim_event->node, fabric->now + delay);
}

static void rearm(struct process *process)
{
	int64_t deadline = ucm_machine_deadline(&process->machine);

	if (deadline == DAPL_NEVER)
		dapl_heap_remove(&process->fabric->alarms, &process->alarm);
	else
		dapl_heap_put(&process->fabric->alarms, &process->alarm, deadline);
}

static int64_t host_now(struct ucm_machine *machine)
{
	return process_of(machine)->fabric->now;
}

/* Every process has the same QPN, as processes on different hosts may. */
static struct route_peer peer_numbered(size_t number, bool by_lid)
{
	struct route_peer peer = { .qpn = 17, .lid = by_lid ? (uint16_t)(number + 1) : 0 };

	memcpy(peer.gid, &number, sizeof(number));
	return peer;
}

static bool host_send(struct ucm_machine *machine, const struct route_peer *to,
		      const struct wire_message *message)
{
	struct process *process = process_of(machine);
	struct fabric *fabric = process->fabric;
	struct sim_event packet = { .kind = SENT, .to = process, .from = process };
	size_t number;

	if (process->sending == fabric->send_depth) {
		fabric->full_queues++;
		return false;
	}
	schedule(fabric, &packet, ++process->sending * SEND_TIME);
	fabric->sent[message->op]++;
	if ((fabric->filter && fabric->filter(fabric, message)) ||
	    random_below(fabric, 100) < fabric->loss_percent)
		return true;

	memcpy(&number, to->gid, sizeof(number));
	packet.kind = ARRIVED;
	packet.to = &fabric->processes[number];
	packet.length = wire_encode(message, false, packet.bytes);
	for (int copies = 1 + (random_below(fabric, 100) < fabric->copy_percent); copies--;)
		schedule(fabric, &packet,
			 process->sending * SEND_TIME + LATENCY +
				 random_below(fabric, fabric->spread));
	return true;
}

static struct wire_message describe(struct fabric *fabric, const struct attempt *attempt)
{
	struct wire_message message = {
		.dest_port = LISTENING_PORT,
		.mtu = IBV_MTU_1024,
		.source = { .qpn = 100, .qp_type = attempt->datagram ? WIRE_QP_UD : WIRE_QP_RC },
	};
	size_t number = (size_t)(attempt - fabric->attempts);

	wire_set_data(&message, &number, sizeof(number));
	return message;
}

static struct attempt *attempt_named(struct fabric *fabric, const struct wire_message *message)
{
	size_t number;

	memcpy(&number, message->data, sizeof(number));
	if (message->size == sizeof(number) && number < fabric->attempt_count)
		return &fabric->attempts[number];
	fabric->faults++;
	return NULL;
}

static void *host_request(struct ucm_machine *machine, struct ucm_conn *conn,
			  const struct wire_message *request)
{
	struct process *process = process_of(machine);
	struct fabric *fabric = process->fabric;
	struct attempt *attempt = attempt_named(fabric, request);

	if (!attempt || attempt->requests++ || attempt->answer == ANSWER_NO_LISTENER)
		return NULL;
	attempt->passive.process = process;
	attempt->passive.conn = conn;
	schedule(fabric, &(struct sim_event){ .kind = DECIDED, .to = process, .attempt = attempt },
		 fabric->decision_time / 2 + random_below(fabric, fabric->decision_time));
	return &attempt->passive;
}

static void decide(struct fabric *fabric, struct attempt *attempt)
{
	struct end *end = &attempt->passive;
	struct wire_message reply = describe(fabric, attempt);

	if (end->conn && attempt->answer == ANSWER_ACCEPT)
		ucm_accept(&end->process->machine, end->conn, &reply);
	if (end->conn && attempt->answer == ANSWER_REJECT) {
		ucm_reject(&end->process->machine, end->conn, reply.data, reply.size);
		fabric_disconnect(end);
	}
}

static void check_data(struct fabric *fabric, const struct end *end,
		       const struct wire_message *message)
{
	const struct attempt *attempt = attempt_named(fabric, message);

	fabric->faults += attempt && end != &attempt->active;
}

static bool host_join(struct ucm_machine *machine, void *owner, const struct wire_message *reply)
{
	check_data(process_of(machine)->fabric, owner, reply);
	return true;
}

/* Releases a connection when the core would. */
static void host_event(struct ucm_machine *machine, void *owner, enum ucm_event event,
		       const struct wire_message *cause)
{
	struct fabric *fabric = process_of(machine)->fabric;
	struct end *end = owner;
	bool active = end->conn->key.active;
	struct attempt *attempt = active ? container_of(end, struct attempt, active)
					 : container_of(end, struct attempt, passive);

	end->events[event]++;
	if (event == UCM_REJECTED)
		check_data(fabric, end, cause);
	if (event == UCM_ESTABLISHED) {
		fabric->last_established = fabric->now;
		if (attempt->datagram || (active && attempt->disconnects_at_once))
			fabric_disconnect(end);
	} else if (event != UCM_WAITING && event != UCM_UNANSWERED) {
		fabric_disconnect(end);
	}
}

static void host_count(struct ucm_machine *machine, DAT_IA_COUNTERS counter)
{
	process_of(machine)->counters[counter]++;
}

static const struct ucm_host host = { host_now,  host_send,  host_request,
				      host_join, host_event, host_count };

void fabric_connect(struct fabric *fabric, size_t attempt, size_t from, size_t to)
{
	struct end *end = &fabric->attempts[attempt].active;
	struct wire_message request = describe(fabric, &fabric->attempts[attempt]);

	end->process = &fabric->processes[from];
	end->conn = ucm_connect(&end->process->machine, end, &fabric->processes[to].machine.self,
				&request);
	rearm(end->process);
}

void fabric_disconnect(struct end *end)
{
	if (!end->conn)
		return;
	ucm_release(&end->process->machine, end->conn);
	end->conn = NULL;
	rearm(end->process);
}

void fabric_inject(struct process *from, struct process *to, const struct wire_message *message)
{
	ucm_machine_receive(&to->machine, &from->machine.self, message);
	rearm(to);
}

/* A process takes messages from its receive queue at a fixed rate. */
static void arrive(struct fabric *fabric, struct sim_event *packet)
{
	struct process *to = packet->to;
	int64_t wait = DAPL_MAX(to->busy_until - fabric->now, 0) + RECEIVE_TIME;

	if (wait > fabric->receive_depth * RECEIVE_TIME) {
		fabric->overflows++;
		return;
	}
	to->busy_until = fabric->now + wait;
	packet->kind = RECEIVED;
	schedule(fabric, packet, wait);
}

static void happen(struct fabric *fabric, struct sim_event *sim_event)
{
	struct process *process = sim_event->to;
	struct wire_message message;

	switch (sim_event->kind) {
	case SENT:
		process->sending--;
		ucm_machine_flush(&process->machine);
		break;
	case ARRIVED:
		arrive(fabric, sim_event);
		break;
	case RECEIVED:
		if (wire_decode_datagram(&message, sim_event->bytes, sim_event->length))
			fabric_inject(sim_event->from, process, &message);
		else
			fabric->faults++;
		break;
	case DECIDED:
		decide(fabric, sim_event->attempt);
	}
	rearm(process);
}

static int64_t first_key(const struct dapl_heap *heap)
{
	return heap->top ? heap->top->key : DAPL_NEVER;
}

static struct sim_event *take_happening(struct fabric *fabric)
{
	struct dapl_heap_node *node = fabric->events.top;

	dapl_heap_remove(&fabric->events, node);
	return container_of(node, struct sim_event, node);
}

bool fabric_run(struct fabric *fabric, int64_t duration)
{
	int64_t end = fabric->now + duration;

	while (fabric->events.top || fabric->alarms.top) {
		int64_t happening_at = first_key(&fabric->events);
		int64_t alarm_at = first_key(&fabric->alarms);

		fabric->now = DAPL_MIN(happening_at, alarm_at);
		if (fabric->now > end) {
			fabric->now = end;
			return false;
		}
		if (fabric->alarms.top && alarm_at < happening_at) {
			struct process *process =
				container_of(fabric->alarms.top, struct process, alarm);

			ucm_machine_expire(&process->machine);
			rearm(process);
		} else {
			struct sim_event *sim_event = take_happening(fabric);

			happen(fabric, sim_event);
			free(sim_event);
		}
	}
	return true;
}

size_t fabric_state_left(const struct fabric *fabric)
{
	size_t count = 0;

	for (size_t i = 0; i < fabric->process_count; i++) {
		const struct ucm_machine *machine = &fabric->processes[i].machine;

		count += machine->conn_count + machine->closing_count + machine->timewait_count +
			 (machine->conns != NULL);
	}
	return count;
}

struct fabric *fabric_new(size_t processes, size_t attempts, bool by_lid, unsigned seed)
{
	struct fabric *fabric = allocate(1, sizeof(*fabric));

	/*
	 * The registry reads none of these variables, so the environment cannot change the
	 * defaults.
	 */
	dapl_settings_read(verbs_setting_table, "registry", &fabric->settings);
	fabric->seed = seed;
	fabric->send_depth = 128;
	fabric->receive_depth = (unsigned)fabric->settings.ucm_qp_size;
	fabric->processes = allocate(processes, sizeof(*fabric->processes));
	fabric->process_count = processes;
	fabric->attempts = allocate(attempts, sizeof(*fabric->attempts));
	fabric->attempt_count = attempts;

	for (size_t i = 0; i < processes; i++) {
		struct route_peer self = peer_numbered(i, by_lid);

		fabric->processes[i].fabric = fabric;
		ucm_machine_init(&fabric->processes[i].machine, &host, &fabric->settings, &self,
				 (unsigned)rand_r(&fabric->seed));
	}
	return fabric;
}

void fabric_free(struct fabric *fabric)
{
	while (fabric->events.top)
		free(take_happening(fabric));
	for (size_t i = 0; i < fabric->process_count; i++)
		ucm_machine_fini(&fabric->processes[i].machine);
	free(fabric->processes);
	free(fabric->attempts);
	free(fabric);
}
