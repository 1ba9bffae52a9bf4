package rdmapin;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.function.Consumer;

/**
 * ByteBuffers over the address space, one starting at each GiB, since one cannot reach 2 GiB. They
 * span unmapped addresses too, so only slices of them may leave this package.
 */
final class Windows {
  private record Window(long base, ByteBuffer bytes) {}

  private static final int STRIDE_BITS = 30;
  /** This many bytes from any address are inside that address's window. */
  static final int REACH = (1 << STRIDE_BITS) - 1;

  // Threads that race here only make a window twice.
  private final Window[] recent = new Window[64];
  private final Consumer<ByteBuffer> onNew;

  Windows(Consumer<ByteBuffer> onNew) {
    this.onNew = onNew;
  }

  static int indexOf(long address) {
    return (int) address & REACH;
  }

  ByteBuffer at(long address) {
    long base = address - indexOf(address);
    int slot = (int) (address >>> STRIDE_BITS) & (recent.length - 1);
    Window window = recent[slot];
    if (window == null || window.base != base) {
      window = new Window(base, make(base, Integer.MAX_VALUE));
      recent[slot] = window;
    }
    return window.bytes;
  }

  /** The result, and every buffer made from it, keeps what {@code onNew} was given reachable. */
  ByteBuffer slice(long address, int length) {
    return length <= REACH ? at(address).slice(indexOf(address), length)
                           : make(address, length).slice();
  }

  void forget() {
    Arrays.fill(recent, null);
  }

  private ByteBuffer make(long address, int capacity) {
    ByteBuffer bytes = Native.wrap(address, capacity).order(ByteOrder.nativeOrder());
    onNew.accept(bytes);
    return bytes;
  }
}
