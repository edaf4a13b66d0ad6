/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A shared library that is built for DAT 2.0 and linked with libdat2, inside a DAT 1.2 program.
 * Both include this header, so it names no DAT type.
 */
#ifndef TEST_DAT12_DAT2_SIDE_H
#define TEST_DAT12_DAT2_SIDE_H

#include <stdint.h>
#include <sys/socket.h>

/* Connects, returns one message, and waits for the disconnect. A failure ends the process. */
void dat2_echo(char *name, struct sockaddr *server, uint64_t qualifier);

/*
 * Registers the provider "scripted", which gives what no working adapter does. Its IA's pointer
 * serves as a handle of any type, and is returned.
 */
void *scripted_register(void);

/* Queues an event by its DAT 2.0 number. Its handle is the IA's pointer, and so on: see scripted.c.
 */
void scripted_event(int number, int status);

/* Sets the DAT 2.0 code that dat_pz_free() returns. */
void scripted_return(uint32_t code);

/* The name that libdat2 gives to a DAT 2.0 subtype, or NULL. */
const char *dat2_subtype_name(uint32_t subtype);

/* What the last query was given as its masks, in DAT 2.0's bits. */
extern uint64_t scripted_masks[2];

#endif
