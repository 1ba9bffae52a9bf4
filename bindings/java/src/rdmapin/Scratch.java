package rdmapin;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;

/**
 * A thread's place for passing a lease or a segment to C and back. JNI's own ways to reach an array
 * or a field would each cost as much as the call itself.
 */
final class Scratch {
  // The sizes of rdmapin_lease and rdmapin_segment, which never change.
  private static final int LEASE_WORDS = 16;
  private static final int SEGMENT_WORDS = 8;
  private static final int CACHE_LINE = 64;

  private static final ThreadLocal<Scratch> OF_THREAD = ThreadLocal.withInitial(Scratch::new);

  final long address;
  private final LongBuffer shared;

  private Scratch() {
    ByteBuffer bytes = ByteBuffer.allocateDirect(LEASE_WORDS * Long.BYTES + 2 * CACHE_LINE)
                           .alignedSlice(CACHE_LINE);
    address = Native.addressOf(bytes);
    shared = bytes.order(ByteOrder.nativeOrder()).asLongBuffer();
  }

  static Scratch ofThread() {
    return OF_THREAD.get();
  }

  long[] loadLease() {
    long[] words = new long[LEASE_WORDS];
    shared.get(0, words, 0, LEASE_WORDS);
    return words;
  }

  /** Returns the address of the copy. */
  long storeLease(long[] words) {
    shared.put(0, words, 0, LEASE_WORDS);
    return address;
  }

  Segment segment() {
    long[] words = new long[SEGMENT_WORDS];
    shared.get(0, words);
    return Segment.of(words);
  }
}
