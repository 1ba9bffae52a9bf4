package rdmapin;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Keys that stay registered until it is closed. Close it, on any thread, after the transfer. */
public final class Lease implements AutoCloseable {
  /** For {@link #prefetch}: fault the pages in for writing, which needs a right to write. */
  public static final int PREFETCH_WRITE = 1;
  /** For {@link #prefetch}: return once the pages are in. */
  public static final int PREFETCH_WAIT = 2;

  private static final int CLOSED = Integer.MIN_VALUE;
  private static final VarHandle STATE;

  static {
    try {
      STATE = MethodHandles.lookup().findVarHandle(Lease.class, "state", int.class);
    } catch (ReflectiveOperationException error) {
      throw new ExceptionInInitializerError(error);
    }
  }

  private final long[] words;
  private final Handle cache;
  private final int hold;
  private final LeasedBuffers buffers; // null if leased by address
  private final long length;
  // The number of calls under way, and the bit CLOSED.
  private volatile int state;

  Lease(Handle cache, long address, long length, int flags) {
    this.cache = cache;
    this.length = length;
    buffers = null;
    Scratch scratch = Scratch.ofThread();
    hold = cache.hold();
    try {
      Native.check(Native.acquire(cache.pointer, address, length, flags, scratch.address));
    } catch (RuntimeException | Error failure) {
      letGo();
      throw failure;
    }
    words = scratch.loadLease();
  }

  Lease(Handle cache, LeasedBuffers buffers, ByteBuffer buffer, int position, int length,
        int flags) {
    this.cache = cache;
    this.buffers = buffers;
    this.length = length;
    Scratch scratch = Scratch.ofThread();
    hold = cache.hold();
    try {
      buffers.add(this, hold, buffer);
      Native.check(
          Native.acquireBuffer(cache.pointer, buffer, position, length, flags, scratch.address));
    } catch (RuntimeException | Error failure) {
      letGo();
      throw failure;
    }
    words = scratch.loadLease();
  }

  public long address() {
    return word(Segment.ADDRESS);
  }

  /** As asked for. With {@link Flags#SPLIT}, the first key may cover less. */
  public long length() {
    checkOpen();
    return length;
  }

  /** Of the first segment, on the first device. */
  public long lkey() {
    return word(Segment.LKEY);
  }

  /** Of the first segment, on the first device. */
  public long rkey() {
    return word(Segment.RKEY);
  }

  /** What a peer uses for {@link #address}, on the first device. */
  public long remoteAddress() {
    return word(Segment.REMOTE_ADDRESS);
  }

  /** The keys on one device, from {@code offset} to the end of that key or of the lease. */
  public Segment segment(int device, long offset) {
    RdmapinException.notNegative(device, "the device");
    RdmapinException.notNegative(offset, "the offset");
    Scratch scratch = Scratch.ofThread();
    enter();
    try {
      Native.leaseSegment(scratch.storeLease(words), device, offset, scratch.address);
    } finally {
      exit();
    }
    return scratch.segment();
  }

  /** All of the lease on one device, in order. */
  public List<Segment> segments(int device) {
    List<Segment> all = new ArrayList<>();
    for (long offset = 0; offset < length; offset += all.get(all.size() - 1).length()) {
      all.add(segment(device, offset));
    }
    return all;
  }

  /**
   * Has the devices fault in part of an on-demand lease. It does nothing for a pinned one.
   *
   * @param flags 0, or {@link #PREFETCH_WRITE} and {@link #PREFETCH_WAIT}
   */
  public void prefetch(long offset, long length, int flags) {
    RdmapinException.notNegative(offset, "the offset");
    RdmapinException.notNegative(length, "the length");
    Scratch scratch = Scratch.ofThread();
    enter();
    try {
      Native.prefetch(scratch.storeLease(words), offset, length, flags);
    } finally {
      exit();
    }
  }

  /** Gives the keys back, once any call on another thread has ended. The cache keeps them. */
  @Override
  public void close() {
    Scratch scratch = Scratch.ofThread();
    int calls = (int) STATE.getAndBitwiseOr(this, CLOSED);
    if (calls < 0) throw Handle.closed("lease");
    while (calls != 0 && state != CLOSED) LockSupport.parkNanos(50_000);
    try {
      Native.check(Native.release(scratch.storeLease(words)));
    } finally {
      letGo();
    }
  }

  private void letGo() {
    if (buffers != null) buffers.remove(this, hold);
    cache.letGo(hold);
  }

  private long word(int index) {
    checkOpen();
    return words[index];
  }

  private int checkOpen() {
    int calls = state;
    if (calls < 0) throw Handle.closed("lease");
    return calls;
  }

  private void enter() {
    int calls;
    do {
      calls = checkOpen();
    } while (!STATE.compareAndSet(this, calls, calls + 1));
  }

  private void exit() {
    STATE.getAndAdd(this, -1);
  }
}
