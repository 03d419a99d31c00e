/* The protocol by which a member's helper sleeps and is woken, as docs/architecture.md states it.
 * Each statement is one access to shared memory. A wake-up is lost if all come to rest while input
 * is unread. Only the helper's nap has a time-out here: the member's periodic checkup is left out,
 * since it would hide a loss.
 *
 * POLLER adds a thread of the program that polls and arms, and may stop at any time.
 * NO_SECOND_LOOK takes out the helper's last look for input before it sleeps.
 * NO_STRAGGLERS takes out the wake-up that a sender gives when its packets are still unread.
 */
mtype = {Polled, Asleep, Woken};
mtype attention = Polled;
bool waits;     /* The helper is in the futex. */
bool has_polled;
byte packets, news;

inline nudge() {
  atomic { before = attention; attention = Woken }
  if :: before != Woken -> waits = false :: else fi
}

inline swap(from, to) { atomic { if :: attention == from -> attention = to :: else fi } }

active [2] proctype sender() {
  mtype before;
  byte sent;
  do
  :: sent < 2 ->
     sent++;
     packets++;
     if :: attention == Asleep -> nudge() :: else fi
  :: sent > 0 -> break
  od;
#if defined(POLLER) && !defined(NO_STRAGGLERS)
  if :: packets > 0 -> nudge() :: else fi
#endif
}

active proctype service() {
  mtype before;
  if :: news++; nudge() :: skip fi
}

#ifdef POLLER
active proctype poller() {
  do
  :: has_polled = true; swap(Asleep, Polled); packets = 0; news = 0
  :: swap(Polled, Asleep) /* It arms a CQ. */
  :: break
  od
}
#endif

active proctype helper() {
  bool naps, may_sleep;
  do
  :: attention = Polled;
     packets = 0;
     news = 0;
     atomic { naps = has_polled; has_polled = false }
     if
     :: naps /* A nap ends by itself. */
     :: else ->
        atomic {
          may_sleep = (attention != Woken);
          if :: may_sleep -> attention = Asleep :: else fi
        }
#ifndef NO_SECOND_LOOK
        may_sleep = may_sleep && packets == 0 && news == 0;
#endif
        atomic { waits = may_sleep && attention == Asleep }
end:    !waits
     fi
  od
}

active proctype judge() {
  timeout -> assert(packets == 0 && news == 0)
}
