/* SPDX-License-Identifier: BSD-2-Clause */
/* scm and ucm when the port's addresses change, and on InfiniBand's partitions and subnets. */
#include "handshake/live.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void change_address(const char *verb, struct in_addr host)
{
	char address[32];

	snprintf(address, sizeof(address), "%s/24", inet_ntoa(host));

	const char *interface = lab_variable("NETDEV");
	pid_t child = fork_child();

	if (!child) {
		execlp("ip", "ip", "address", verb, address, "dev", interface, NULL);
		_exit(127);
	}
	require_clean_exit(child);
}

/* Under the InfiniBand face, the new address brings a new LID. */
static void renumber(struct in_addr from, struct in_addr to)
{
	change_address("del", from);
	change_address("add", to);
}

static struct in_addr spare_host(void)
{
	return (struct in_addr){ htonl(ntohl(own_host().sin_addr.s_addr) + 100) };
}

static void expect_address_changes(int count)
{
	EVENTUALLY(captured_count("address has changed") == count);
}

START_TEST(open_adapters_follow_a_new_address)
{
	struct sockaddr_in old = own_host();
	struct sockaddr_in new = { AF_INET, .sin_addr = spare_host() };

	capture_stderr();
	side_listen(&server);
	connect_by(&old, server.qualifier);

	renumber(old.sin_addr, new.sin_addr);
	expect_address_changes(2);
	expect_log(on_infiniband ? "LID 0x16" : inet_ntoa(new.sin_addr));
	connect_by(&new, server.qualifier);

	/* On RoCE the first GID comes back, but perhaps at another index. */
	renumber(new.sin_addr, old.sin_addr);
	expect_address_changes(4);
	connect_by(&old, server.qualifier);
}
END_TEST

START_TEST(a_limited_first_partition_is_passed_over)
{
	setenv("IB_FACE_PKEYS", "0x7fff 0x8001", 1);
	connect_pair(&client, &server);
	exchange(&client, &server, 64);
}
END_TEST

START_TEST(open_adapters_follow_their_partition_to_a_new_index)
{
	struct sockaddr_in old = own_host();

	capture_stderr();
	setenv("IB_FACE_PKEYS", "0x8001 0x8002", 1);
	side_open(&client);
	side_listen(&server);

	/* The face raises no event of its own, so a change of address must provide one. */
	setenv("IB_FACE_PKEYS", "0x0003 0x8002 0x8001", 1);
	renumber(old.sin_addr, spare_host());
	expect_address_changes(2);
	renumber(spare_host(), old.sin_addr);
	expect_address_changes(4);
	connect_by(&old, server.qualifier);
}
END_TEST

START_TEST(a_peer_that_no_packet_could_reach_is_refused_with_the_reason)
{
	static const struct {
		const char *variable, *server, *client, *reason;
	} cases[] = {
		{ "DAPL_IB_PKEY", "0x8001", "0x8002", "different partitions" },
		{ "IB_FACE_SUBNET", "1", "2", "another InfiniBand subnet" },
	};
	struct sockaddr_in host = own_host();

	capture_stderr();
	setenv("IB_FACE_PKEYS", "0xffff 0x8001 0x8002", 1);
	setenv(cases[_i].variable, cases[_i].server, 1);
	side_listen(&server);
	setenv(cases[_i].variable, cases[_i].client, 1);
	side_open(&client);

	start_connect_to(make_ep(&client, usual_attr()), &host, server.qualifier);
	expect_event(client.connect_evd, is_scm() ? DAT_CONNECTION_EVENT_NON_PEER_REJECTED
						  : DAT_CONNECTION_EVENT_UNREACHABLE);
	/* An scm server sees the request, so it gives the reason too. */
	EVENTUALLY(captured_count(cases[_i].reason) == 1 + is_scm());
	expect_empty(server.cr_evd);
}
END_TEST

void add_port_tests(TCase *tests)
{
	tcase_add_test(tests, open_adapters_follow_a_new_address);
	if (!on_infiniband)
		return;
	tcase_add_test(tests, a_limited_first_partition_is_passed_over);
	tcase_add_test(tests, open_adapters_follow_their_partition_to_a_new_index);
	tcase_add_loop_test(tests, a_peer_that_no_packet_could_reach_is_refused_with_the_reason, 0,
			    2);
}
