package rdmapin;

import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Keeps leased buffers reachable. A field of the lease would not do: a program that forgets the
 * lease would have the buffer freed and reused while a card still writes to it.
 */
final class LeasedBuffers {
  private static final int SLOTS_A_STRIPE = 128;
  private static final int PROBES = 16;
  private static final int IN_OVERFLOW = -1;

  private static final AtomicReferenceArray<ByteBuffer> SLOTS =
      new AtomicReferenceArray<>(Handle.STRIPES * SLOTS_A_STRIPE);
  private static final Map<Lease, ByteBuffer> OVERFLOW = new ConcurrentHashMap<>();

  private LeasedBuffers() {}

  /** Returns what {@link #remove} needs. */
  static int add(Lease lease, ByteBuffer buffer) {
    int first = Handle.stripeOfThread() * SLOTS_A_STRIPE;
    for (int slot = first; slot < first + PROBES; ++slot) {
      if (SLOTS.getPlain(slot) == null && SLOTS.compareAndSet(slot, null, buffer)) return slot;
    }
    OVERFLOW.put(lease, buffer);
    return IN_OVERFLOW;
  }

  static void remove(Lease lease, int slot) {
    if (slot == IN_OVERFLOW) {
      OVERFLOW.remove(lease);
    } else {
      SLOTS.setRelease(slot, null);
    }
  }
}
