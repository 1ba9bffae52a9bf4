package rdmapin;

import java.nio.ByteBuffer;

/** The memory of an arena or a pool, and what keeps it mapped for its views. */
final class Mapping {
  final Handle handle;
  private final boolean hasMemory;
  private final Windows lent;

  Mapping(Handle handle, boolean hasMemory) {
    this.handle = handle;
    this.hasMemory = hasMemory;
    lent = new Windows(handle::keepUntilCollected);
  }

  /** {@code buffer} is null for an arena. */
  MemoryView view(PoolBuffer buffer, long address, long size) {
    if (!hasMemory) {
      throw RdmapinException.invalid(
          "these addresses have no memory, because every device is a model over no device",
          "put the model over a real device, as in model:efa,over=io_uring");
    }
    return new MemoryView(this, buffer, address, size);
  }

  /** Only inside a call on the handle, or under a hold. */
  ByteBuffer lend(long address, int length) {
    return lent.slice(address, length);
  }

  void close(String holders, Runnable lastCall) {
    handle.close(holders, lastCall);
    lent.forget();
  }
}
