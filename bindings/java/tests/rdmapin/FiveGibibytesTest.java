package rdmapin;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.abort;
import static rdmapin.Checks.READ_WRITE;
import static rdmapin.Checks.assertRefused;
import static rdmapin.Checks.bytesOf;
import static rdmapin.Checks.pattern;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;

final class FiveGibibytesTest extends OnDevice {
  private static final long GIB = 1L << 30;
  private static final long SIZE = 5 * GIB;
  private static final int PIECE = 64 << 10;
  // Each past 4 GiB has a twin that 32 bits could not tell it from.
  private static final List<Long> OFFSETS =
      List.of(0L, GIB - PIECE, 2 * GIB + 1, 4 * GIB - PIECE, 4 * GIB, SIZE - PIECE);

  @Test
  void everyPartIsReachedThroughViewsAndKeys() {
    try (Arena arena = createOrSkip()) {
      MemoryView view = arena.view();
      assertEquals(SIZE, view.size());
      assertWhole(arena.address(), arena.segments(0));
      for (long offset : OFFSETS) mover.write(arena.segment(0, offset), pattern(offset, PIECE));
      for (long offset : OFFSETS) assertArrayEquals(pattern(offset, PIECE), read(view, offset));

      arena.detach();
      assertEquals(0, cache.stats().regions());
      try (Lease lease = cache.registerMemory(arena.address(), SIZE, READ_WRITE | Flags.SPLIT)) {
        assertEquals(SIZE, lease.length());
        assertEquals(SIZE, cache.stats().pinnedBytes());
        assertWhole(arena.address(), lease.segments(0));
        for (long offset : OFFSETS) {
          assertArrayEquals(pattern(offset, PIECE), mover.read(lease.segment(0, offset), PIECE));
          mover.write(lease.segment(0, offset), pattern(~offset, PIECE));
        }
        for (long offset : OFFSETS) assertArrayEquals(pattern(~offset, PIECE), read(view, offset));
      }
      if (device.info().name().equals("io_uring")) {
        assertRefused("region-too-large", () -> cache.registerMemory(arena.address(), SIZE, 0));
      }
      checkViewsAcrossWindows(view);
    }
  }

  private Arena createOrSkip() {
    try {
      return Arena.create(cache, Arena.options(SIZE).rights(READ_WRITE));
    } catch (RdmapinException refusal) {
      if (!Set.of("memlock-limit", "out-of-memory").contains(refusal.causeId())) throw refusal;
      return abort(refusal.problem());
    }
  }

  private static void assertWhole(long address, List<Segment> segments) {
    long next = address;
    for (Segment segment : segments) {
      assertEquals(next, segment.address());
      next += segment.length();
    }
    assertEquals(address + SIZE, next);
  }

  private static byte[] read(MemoryView view, long offset) {
    byte[] bytes = new byte[PIECE];
    view.get(offset, bytes);
    return bytes;
  }

  private static void checkViewsAcrossWindows(MemoryView view) {
    long boundary = ((view.address() + 4 * GIB) | (GIB - 1)) + 1 - view.address();
    long straddling = Math.min(boundary - 3, SIZE - PIECE);
    view.put(straddling, pattern(9, PIECE));
    assertArrayEquals(pattern(9, PIECE), bytesOf(view.slice(straddling, PIECE).asByteBuffer()));
    view.putLong(straddling, 0x0102030405060708L);
    assertEquals(0x0102030405060708L, view.slice(straddling, 8).getLong(0));

    ByteBuffer largest = view.slice(SIZE - Integer.MAX_VALUE, Integer.MAX_VALUE).asByteBuffer();
    largest.put(Integer.MAX_VALUE - 1, (byte) 77);
    assertEquals(77, view.getByte(SIZE - 1));
    assertThrows(IndexOutOfBoundsException.class, () -> view.getByte(SIZE));
    assertTrue(assertRefused("invalid-argument", view::asByteBuffer).remedy().contains("slice"));
  }
}
