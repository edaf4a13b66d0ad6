/* SPDX-License-Identifier: BSD-2-Clause */
/* What the fuzz targets share: an adapter, the peer that they play, and the input. */
#ifndef TEST_SOFT_SCENE_H
#define TEST_SOFT_SCENE_H

#include "raw.h"

extern struct side target;
extern struct raw peer;

/* Runs one input. Each target defines it. */
void play(uint8_t choices);

bool has_input(void);
/* Takes the next bytes of the input, which goes on with zeros. */
void take(void *to, size_t size);
/* Frees the endpoint, and returns how many completions there were. */
int free_endpoint(void);

/* For frames. The choices say what kind of endpoint there is, and what it has posted. */
void begin_scene(uint8_t choices, enum path path);
/*
 * Keys and addresses are too sparse to guess, so a small key stands for a region's or an
 * endpoint's, and the address is then an offset.
 */
void translate(struct soft_frame *frame);
/* Has the adapter take what has come. */
void poll_target(void);
/* Checks that all work ended once, and that no byte changed that the peer may not write. */
void end_scene(void);

#endif
