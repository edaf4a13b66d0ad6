/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Nobody sleeps through news: shm/board.h, the notices of shm/ring.h, and soft/progress.c.
 *
 * A requester puts frames in a ring that holds one, and waits for them to be taken. Each end may
 * poll for a while or go to sleep at any moment. A responder may leave a frame for another turn,
 * which wakes itself; another of its threads may do the same at any time. A lost wake-up is a
 * deadlock. Memory is sequentially consistent here, so the fences are not checked.
 */
#define FRAMES 2
#define REQUESTER 0
#define RESPONDER 1

bool doorbell[2], datagram[2], watched[2];
byte armed[2];
byte written, taken, notice;
bool woken, event; /* the responder's flag, and its event_fd */
bool put_off;

inline notify(peer)
{
	doorbell[peer] = true;
	seen = armed[peer];
	if
	:: seen ->
		datagram[peer] = true;
		atomic {
#ifdef NO_ARMING_NUMBER
			armed[peer] = 0;
#else
			armed[peer] = (armed[peer] == seen -> 0 : armed[peer]);
#endif
			seen = 0
		}
	:: else
	fi
}

inline wake_self()
{
	if
	:: atomic { watched[RESPONDER] && !woken -> woken = true }; event = true
	:: else
	fi
}

inline request()
{
	freed = taken;
	if
	:: freed == written && written < FRAMES -> written++; notify(RESPONDER)
	:: else
	fi;
#ifndef NO_NOTICE
	if
	:: watched[REQUESTER] && freed != written && notice != freed + 1 ->
		notice = freed + 1;
#ifndef SILENT_NOTICE
		notify(RESPONDER)
#endif
	:: else
	fi;
#endif
	busy = freed != FRAMES
}

inline respond()
{
	busy = false;
	if
	:: taken != written -> taken++; busy = true
	:: taken != written && !put_off -> put_off = true; busy = true; wake_self()
	:: taken == written
	fi;
	seen = notice;
	if
	:: seen != answered && seen != taken + 1 -> answered = seen; notify(REQUESTER)
	:: else -> seen = 0
	fi
}

inline turn()
{
	if
	:: me == REQUESTER -> request()
	:: else -> respond()
	fi
}

inline sweep()
{
	if
	:: doorbell[me] ->
		turn();
		if
		:: !busy ->
			doorbell[me] = false;
#ifndef NO_LAST_LOOK
			turn();
			if
			:: busy -> doorbell[me] = true
			:: else
			fi
#endif
		:: else
		fi
	:: else
	fi
}

inline clear_event()
{
#ifdef FLAG_BEFORE_READ
	if
	:: atomic { woken -> woken = false }; event = false
	:: else
	fi
#else
	if
	:: atomic { woken && event -> event = false }; woken = false
	:: else
	fi
#endif
}

proctype adapter(byte me)
{
	byte arming, seen, freed, answered;
	bool busy;

	/* The program polls, or does not. */
	if
	:: sweep()
	:: skip
	fi;
	watched[me] = true;
	do
	:: me == REQUESTER && freed == FRAMES -> break
	:: else ->
#ifdef LOOK_BEFORE_ARMING
		sweep();
#endif
		arming++;
		armed[me] = arming;
#ifndef LOOK_BEFORE_ARMING
		sweep();
#endif
		if
		:: me == REQUESTER && freed == FRAMES -> break
		:: else
		fi;
		if
		:: me == REQUESTER -> datagram[me]
		:: else ->
end:			datagram[me] || event;
			/* Otherwise nobody would read it, and this thread would spin. */
			assert(!event || woken);
			clear_event()
		fi;
		datagram[me] = false;
		sweep()
	od
}

init
{
	atomic {
		doorbell[REQUESTER] = true;
		run adapter(REQUESTER);
		run adapter(RESPONDER)
	};
	wake_self()
}
