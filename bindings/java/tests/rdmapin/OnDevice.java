package rdmapin;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/** A real device and a cache. Closing them fails a test that left a lease or a hold behind. */
abstract class OnDevice {
  Device device;
  Cache cache;
  Mover mover;

  @BeforeEach
  void open() {
    device = Checks.openOrSkip("auto");
    cache = Cache.create(device);
    mover = new Mover(device);
  }

  @AfterEach
  void close() {
    if (mover == null) return;
    mover.close();
    cache.close();
    device.close();
  }
}
