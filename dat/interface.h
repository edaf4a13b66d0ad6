/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of this host's addresses other hosts are most likely to reach. */
#ifndef DAT_INTERFACE_H
#define DAT_INTERFACE_H

#include <netinet/in.h>

/*
 * Gives the name of an interface, "lo" if there is no better one. Where a provider would take
 * another of that interface's addresses, it gives the address itself.
 */
void datr_choose_interface(char chosen[INET6_ADDRSTRLEN]);

#endif
