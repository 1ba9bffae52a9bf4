package rdmapin;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static rdmapin.Checks.READ_WRITE;
import static rdmapin.Checks.bytesOf;
import static rdmapin.Checks.pattern;

import java.nio.ByteBuffer;
import org.junit.jupiter.api.Test;

/** The recipe for DiSNI: keys work on queue pairs of the program's own protection domain. */
final class BorrowedDomainTest {
  private static final int SIZE = 64 << 10;

  private static long allocatePd() {
    long pd = Helper.allocatePd();
    assumeTrue(pd != 0, "there is no verbs device");
    return pd;
  }

  @Test
  void bytesMoveAndTheDomainIsLeftEmpty() {
    long pd = allocatePd();
    ByteBuffer buffer = ByteBuffer.allocateDirect(SIZE).put(0, pattern(1, SIZE));
    try (Device device = Device.fromPd(pd); Mover mover = new Mover(device);
         Cache cache = Cache.create(device);
         Lease lease = cache.registerMemory(buffer, READ_WRITE)) {
      assertEquals(pd, device.pd());
      // DiSNI takes an int.
      Segment posted = new Segment(lease.address(), lease.length(), lease.remoteAddress(),
                                   Integer.toUnsignedLong((int) lease.lkey()),
                                   Integer.toUnsignedLong((int) lease.rkey()), 0, 0);
      assertArrayEquals(pattern(1, SIZE), mover.read(posted, SIZE));
      mover.write(posted, pattern(2, SIZE));
      assertArrayEquals(pattern(2, SIZE), bytesOf(buffer));
    }
    assertEquals(0, Helper.deallocatePd(pd));
  }

  @Test
  void aClosedPoolsByteBufferLeavesNothingInTheDomain() {
    long pd = allocatePd();
    ByteBuffer bytes;
    try (Device device = Device.fromPd(pd); Cache cache = Cache.create(device);
         Pool pool = Pool.create(cache, Pool.options(64, 2)); PoolBuffer buffer = pool.get()) {
      bytes = buffer.asByteBuffer().putLong(0, 5);
    }
    assertEquals(0, Helper.deallocatePd(pd));
    assertEquals(5, bytes.getLong(0));
  }
}
