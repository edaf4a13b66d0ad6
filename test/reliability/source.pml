/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A model of dapl/common/source.c: who attends to arrivals while consumers poll, sleep and walk
 * away. Whenever everything has come to rest, no arrival may be left uncompleted.
 *
 * The code's accesses are sequentially consistent, as the model's are. Each -DNO_... drops one step,
 * and must make the check fail.
 */
mtype = { WATCHING, TICKING, PARKED };

mtype state = WATCHING;
bool armed = true, readable, arrived, attended, unpark;
byte sleepers;

inline arm() { armed = true; arrived = false }
inline serve() { readable = false; arrived = false }

inline arm_if_needed() {
	if
	:: sleepers -> arm()
	:: else -> if :: state == WATCHING -> arm() :: else fi
	fi
}

active proctype peer() {
	byte n;
	for (n : 1 .. 2) {
		arrived = true;
		atomic { if :: armed -> armed = false; readable = true :: else fi }
	}
}

active [2] proctype consumer() {
	byte calls;
	bool woken;
	do
	:: break
	:: calls < 2 - _pid % 2 -> calls++; attended = true; arrived = false
	:: calls < 2 - _pid % 2 ->
		calls++;
		attended = true; sleepers++; arm();
		if
		:: woken = readable /* it times out, or another thread wakes it */
		:: skip;
end_asleep:		readable -> woken = true
		fi;
		attended = true; sleepers--;
		if
		:: woken ->
			serve();
#ifndef NO_REARM
			arm_if_needed()
#endif
		:: else
		fi;
#ifndef NO_UNPARK
		if :: state == PARKED -> unpark = true :: else fi
#endif
	od
}

active proctype service() {
	bool seen;
end:	do
	:: state == WATCHING && readable ->
		serve();
		atomic { seen = attended; attended = false };
		if :: seen -> state = TICKING :: skip fi; /* one-sided work keeps it watching */
		arm_if_needed()
	:: state == TICKING ->
		atomic { seen = attended; attended = false };
		if
		:: seen
		:: else ->
			state = PARKED;
			if :: !sleepers -> state = WATCHING; arm_if_needed() :: else fi
		fi
	:: unpark -> unpark = false; if :: state == PARKED -> state = TICKING :: else fi
	od
}

active proctype judge() {
	timeout -> assert(!arrived)
}
