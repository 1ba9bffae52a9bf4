package rdmapin;

import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Keeps a cache's leased buffers reachable. A field of the lease would not do: a program that
 * forgets the lease would have the buffer freed and reused while a card still writes to it.
 */
final class LeasedBuffers {
  private final ByteBuffer[] bySlot = new ByteBuffer[Uses.TICKETS];
  private final Map<Lease, ByteBuffer> others = new ConcurrentHashMap<>();

  /** {@code hold} is the lease's ticket from the cache's handle. */
  void add(Lease lease, int hold, ByteBuffer buffer) {
    if (Uses.isSlot(hold)) {
      bySlot[hold] = buffer;
    } else {
      others.put(lease, buffer);
    }
  }

  void remove(Lease lease, int hold) {
    if (Uses.isSlot(hold)) {
      bySlot[hold] = null;
    } else {
      others.remove(lease);
    }
  }
}
