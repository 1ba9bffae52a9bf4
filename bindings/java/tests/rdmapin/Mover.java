package rdmapin;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

/** Moves bytes through a segment's keys, to show what the device sees behind them. */
final class Mover implements AutoCloseable {
  private final long pointer;

  Mover(Device device) {
    pointer = Helper.openMover(device.handle.pointer);
    assumeTrue(pointer != 0, "cannot move data on " + device.info().name());
  }

  byte[] read(Segment from, int length) {
    byte[] bytes = new byte[length];
    assertEquals(0, move(from, bytes, false));
    return bytes;
  }

  void write(Segment to, byte[] bytes) {
    assertEquals(0, move(to, bytes, true));
  }

  boolean accepts(Segment segment) {
    return move(segment, new byte[1], false) == 0;
  }

  @Override
  public void close() {
    Helper.closeMover(pointer);
  }

  private int move(Segment at, byte[] bytes, boolean write) {
    long[] fields = {at.address(), at.length(), at.remoteAddress(), at.lkey(),
                     at.rkey(),    at.handle(), at.descriptor()};
    return Helper.move(pointer, fields, bytes, write);
  }
}
