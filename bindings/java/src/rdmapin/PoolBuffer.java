package rdmapin;

import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicBoolean;

/** A buffer that is out of its pool. It holds whatever it held before. */
public final class PoolBuffer implements AutoCloseable {
  private final Mapping pool;
  private final int hold;
  private final Segment first;
  // C cannot tell a second put from the next user's first, so it is caught here.
  private final AtomicBoolean closed = new AtomicBoolean();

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
    long address = address();
    Scratch scratch = Scratch.ofThread();
    pool.handle.run(pointer -> Native.poolSegment(pointer, address, device, scratch.address));
    return scratch.segment();
  }

  public MemoryView view() {
    return pool.view(this, address(), length());
  }

  /** See {@link MemoryView#asByteBuffer}. After {@link #close} it shows the next user's bytes. */
  public ByteBuffer asByteBuffer() {
    return view().asByteBuffer();
  }

  /** Puts it back, from any thread. */
  @Override
  public void close() {
    if (closed.getAndSet(true)) throw Handle.closed("pool buffer");
    try {
      Native.poolPut(pool.handle.pointer, first.address());
    } finally {
      pool.handle.letGo(hold);
    }
  }

  void checkOpen() {
    if (closed.get()) throw Handle.closed("pool buffer");
  }
}
