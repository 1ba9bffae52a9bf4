package rdmapin;

import java.nio.ByteBuffer;

/** A buffer that is out of its pool. It holds whatever it held before. */
public final class PoolBuffer extends Borrowed implements AutoCloseable {
  private final Mapping pool;
  private final int hold;
  private final Segment first;

  PoolBuffer(Mapping pool, int hold, Segment first) {
    this.pool = pool;
    this.hold = hold;
    this.first = first;
  }

  public long address() {
    return segment().address();
  }

  public long length() {
    return segment().length();
  }

  /** On the first device. */
  public long lkey() {
    return segment().lkey();
  }

  /** On the first device. */
  public long rkey() {
    return segment().rkey();
  }

  /** What a peer uses for {@link #address}, on the first device. */
  public long remoteAddress() {
    return segment().remoteAddress();
  }

  /** On the first device. */
  public Segment segment() {
    checkOpen();
    return first;
  }

  public Segment segment(int device) {
    RdmapinException.notNegative(device, "the device");
    Scratch scratch = Scratch.ofThread();
    enter();
    try {
      Native.poolSegment(pool.handle.pointer, first.address(), device, scratch.address);
    } finally {
      exit();
    }
    return scratch.segment();
  }

  public MemoryView view() {
    return pool.view(this, address(), length());
  }

  /** See {@link MemoryView#asByteBuffer}. After {@link #close} it shows the next user's bytes. */
  public ByteBuffer asByteBuffer() {
    return view().asByteBuffer();
  }

  /** Puts it back, from any thread, once any call or access through a view has ended. */
  @Override
  public void close() {
    // C cannot tell a second put from the next user's first, so it is caught here.
    endCalls();
    try {
      Native.poolPut(pool.handle.pointer, first.address());
    } finally {
      pool.handle.letGo(hold);
    }
  }

  @Override
  String noun() {
    return "pool buffer";
  }
}
