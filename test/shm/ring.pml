/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A ring and its wake-ups: doorbell.h, ring.c and progress.c. The writer (0) sends more messages than
 * the ring holds to the reader (1). Either may stop polling the link, or sleep, at any moment. A lost
 * wake-up is a deadlock. The accesses modelled are sequentially consistent in the code too.
 */
#define SLOTS 2
#define MESSAGES 4

byte lap[SLOTS], data[SLOTS], consumed;
bool wake[SLOTS];
bool unpolled[2], doorbell[2], readable[2];
byte armed[2];

inline notify(peer)
{
	if
	:: unpolled[peer] -> doorbell[peer] = true
	:: else
	fi;
	seen = armed[peer];
	if
	:: seen ->
		readable[peer] = true;
#ifdef NO_ARMING_NUMBER
		armed[peer] = 0
#else
		atomic { armed[peer] = (armed[peer] == seen -> 0 : armed[peer]) }
#endif
	:: else
	fi;
	seen = 0
}

inline write()
{
	do
	:: head < MESSAGES && head - consumed < SLOTS ->
		data[head % SLOTS] = head;
#ifndef NO_WAKE
		wake[head % SLOTS] = head - consumed >= SLOTS / 2;
#endif
		lap[head % SLOTS] = head / SLOTS + 1;
		head++;
		moved = true;
		notify(1)
	:: else -> break
	od
}

inline read()
{
	do
	:: lap[head % SLOTS] == head / SLOTS + 1 ->
		assert(data[head % SLOTS] == head);
		asked = asked || wake[head % SLOTS];
		head++;
		moved = true
	:: else -> break
	od;
	consumed = head;
	if
	:: asked -> asked = false; notify(0)
	:: else
	fi
}

inline look()
{
	if
	:: _pid == 0 -> write()
	:: else -> read()
	fi
}

inline progress()
{
	if
	:: atomic { doorbell[_pid] -> doorbell[_pid] = false }; unpolled[_pid] = false
	:: else
	fi;
	if
	:: !unpolled[_pid] ->
		look();
		if
		:: unpolled[_pid] = true;
			moved = false;
#ifndef NO_LAST_LOOK
			look();
#endif
			if
			:: moved -> unpolled[_pid] = false
			:: else
			fi
		:: skip
		fi
	:: else
	fi;
	moved = false
}

active [2] proctype side()
{
	byte head, seen, arming;
	bool moved, asked;

	do
	:: head == MESSAGES -> break
	:: head < MESSAGES -> progress()
	:: head < MESSAGES ->
		arming++;
		armed[_pid] = arming;
		progress();
		atomic { readable[_pid] || head == MESSAGES -> readable[_pid] = false }
	od
}
