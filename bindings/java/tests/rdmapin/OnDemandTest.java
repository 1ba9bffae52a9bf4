package rdmapin;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.abort;
import static rdmapin.Checks.READ_WRITE;
import static rdmapin.Checks.openOrSkip;
import static rdmapin.Checks.pattern;

import org.junit.jupiter.api.Test;

final class OnDemandTest {
  private static final long SIZE = 64L << 20;
  // One packet at the start of a page: Soft-RoCE corrupts other on-demand transfers.
  private static final int PACKET = 256;

  @Test
  void bytesMoveWithNothingPinned() {
    try (Device device = openOrSkip("verbs"); Mover mover = new Mover(device);
         Arena memory = Arena.createDetached(Arena.options(SIZE));
         Cache cache = Cache.create(device, "odp=explicit");
         Lease lease = cache.registerMemory(memory.address(), SIZE, READ_WRITE)) {
      assertEquals(1, cache.stats().onDemand());
      assertEquals(0, cache.stats().pinnedBytes());
      memory.view().put(SIZE / 2, pattern(1, PACKET));
      assertArrayEquals(pattern(1, PACKET), mover.read(lease.segment(0, SIZE / 2), PACKET));
      lease.prefetch(0, 1 << 20, Lease.PREFETCH_WRITE | Lease.PREFETCH_WAIT);
    } catch (RdmapinException refusal) {
      if (!refusal.causeId().equals("odp-unsupported")) throw refusal;
      abort(refusal.problem());
    }
  }
}
