package rdmapin;

import java.util.concurrent.atomic.AtomicIntegerArray;

/**
 * Counts the calls and holds on a {@link Handle}. Each thread uses a stripe of its own, so that
 * threads do not slow each other. Adding is a full fence, and gives the ticket for removing.
 */
final class Uses {
  private static final int STRIPES = 32;
  // A stripe is these words, slots of one hold each, and a cache line of padding. Freeing a slot
  // needs no atomic operation, which lowering a count does.
  private static final int CALLS = 0;
  private static final int FURTHER_HOLDS = 1;
  private static final int NEXT_SLOT = 2;
  private static final int FIRST_SLOT = 3;
  private static final int SLOTS = 128;
  private static final int STRIPE_WORDS = FIRST_SLOT + SLOTS + 16;

  /** Every ticket is below this. */
  static final int TICKETS = STRIPES * STRIPE_WORDS;

  private final AtomicIntegerArray words = new AtomicIntegerArray(TICKETS);

  int addCall() {
    int ticket = stripeOfThread() + CALLS;
    words.getAndIncrement(ticket);
    return ticket;
  }

  int addHold() {
    int stripe = stripeOfThread();
    // Only a hint: transfers mostly end in the order in which they began.
    int next = words.getPlain(stripe + NEXT_SLOT);
    words.setPlain(stripe + NEXT_SLOT, (next + 1) & (SLOTS - 1));
    int slot = stripe + FIRST_SLOT + next;
    if (words.compareAndSet(slot, 0, 1)) return slot;
    words.getAndIncrement(stripe + FURTHER_HOLDS);
    return ~(stripe + FURTHER_HOLDS);
  }

  void removeCall(int ticket) {
    words.getAndDecrement(ticket);
  }

  void removeHold(int ticket) {
    if (isSlot(ticket)) {
      words.setRelease(ticket, 0);
    } else {
      words.getAndDecrement(~ticket);
    }
  }

  /** If so, no other hold has this ticket until it is removed. */
  static boolean isSlot(int ticket) {
    return ticket >= 0;
  }

  boolean anyCall() {
    return anyOf(CALLS, 1);
  }

  boolean anyHold() {
    return anyOf(FURTHER_HOLDS, 1) || anyOf(FIRST_SLOT, SLOTS);
  }

  private boolean anyOf(int first, int count) {
    for (int stripe = 0; stripe < TICKETS; stripe += STRIPE_WORDS) {
      for (int word = first; word < first + count; ++word) {
        if (words.get(stripe + word) != 0) return true;
      }
    }
    return false;
  }

  private static int stripeOfThread() {
    return ((int) Thread.currentThread().getId() & (STRIPES - 1)) * STRIPE_WORDS;
  }
}
