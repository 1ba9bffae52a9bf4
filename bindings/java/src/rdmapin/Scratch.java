package rdmapin;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * A thread's place for passing a lease or a segment to C and back. JNI's own ways to reach an array
 * or a field would each cost as much as the call itself.
 */
final class Scratch {
  // The sizes of rdmapin_lease and rdmapin_segment, which never change.
  private static final int LEASE_WORDS = 16;
  private static final int SEGMENT_WORDS = 8;

  private static final ThreadLocal<Scratch> OF_THREAD = ThreadLocal.withInitial(Scratch::new);

  private final ByteBuffer bytes =
      ByteBuffer.allocateDirect(LEASE_WORDS * Long.BYTES).order(ByteOrder.nativeOrder());
  final long address = Native.addressOf(bytes);

  private Scratch() {}

  static Scratch ofThread() {
    return OF_THREAD.get();
  }

  static long[] newLease() {
    return new long[LEASE_WORDS];
  }

  void loadLease(long[] words) {
    for (int word = 0; word < LEASE_WORDS; ++word) words[word] = bytes.getLong(word * Long.BYTES);
  }

  /** Returns the address of the copy. */
  long storeLease(long[] words) {
    for (int word = 0; word < LEASE_WORDS; ++word) bytes.putLong(word * Long.BYTES, words[word]);
    return address;
  }

  Segment segment() {
    long[] words = new long[SEGMENT_WORDS];
    for (int word = 0; word < SEGMENT_WORDS; ++word) words[word] = bytes.getLong(word * Long.BYTES);
    return Segment.of(words);
  }
}
