/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of this host's addresses other hosts are most likely to reach. */
#ifndef DAPL_INTERFACE_H
#define DAPL_INTERFACE_H

#include <netinet/in.h>
#include <stdbool.h>

/* Whether the name is one that is given to a network of containers or guests, such as docker0. */
bool dapl_interface_is_host_only(const char *name);

/*
 * Gives the name of an interface, "lo" if there is no better one. Where a provider would take
 * another of that interface's addresses, it gives the address itself.
 */
void dapl_choose_interface(char chosen[INET6_ADDRSTRLEN]);

/* For a message: the running interfaces that other hosts might reach, with their addresses. */
void dapl_describe_interfaces(char *text, size_t size);

#endif
