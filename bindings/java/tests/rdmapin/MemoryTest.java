package rdmapin;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rdmapin.Checks.READ_WRITE;
import static rdmapin.Checks.assertClosed;
import static rdmapin.Checks.assertRefused;
import static rdmapin.Checks.bytesOf;
import static rdmapin.Checks.collect;
import static rdmapin.Checks.collectUntil;
import static rdmapin.Checks.isMapped;
import static rdmapin.Checks.pattern;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;

final class MemoryTest extends OnDevice {
  private static final int SIZE = 256 << 10;

  private static Arena.Options arena() {
    return Arena.options(SIZE).rights(READ_WRITE);
  }

  private static Pool.Options pool(int buffers) {
    return Pool.options(4096, buffers).rights(READ_WRITE);
  }

  @Test
  void anArenasViewAndKeysReachTheSameBytes() {
    try (Arena arena = Arena.create(cache, arena().pages(Pages.BASE).numa(Numa.ANY))) {
      MemoryView view = arena.view();
      view.putLong(1001, -2);
      view.putInt(1009, -3);
      view.putByte(1013, (byte) -4);
      view.putDouble(1014, 0.5);
      ByteBuffer seen =
          ByteBuffer.wrap(mover.read(arena.segment(0, 1001), 21)).order(ByteOrder.nativeOrder());
      List<Number> written = List.of(-2L, -3, (byte) -4, 0.5);
      assertEquals(written, List.of(seen.getLong(), seen.getInt(), seen.get(), seen.getDouble()));
      assertEquals(
          written,
          List.of(view.getLong(1001), view.getInt(1009), view.getByte(1013), view.getDouble(1014)));

      mover.write(arena.segment(0, 5000), pattern(1, 300));
      assertArrayEquals(pattern(1, 300), bytesOf(view.slice(5000, 300).asByteBuffer()));
      Arena.Info info = arena.info();
      assertEquals(List.of(arena.address(), (long) SIZE, Pages.BASE, 1L, 1, Numa.ANY),
                   List.of(info.address(), info.size(), info.pages(), info.keys(), info.devices(),
                           info.numa()));
    }
  }

  @Test
  void aViewChecksItsBounds() {
    try (Arena arena = Arena.createDetached(arena())) {
      MemoryView view = arena.view().slice(64, 100);
      for (long offset : List.of(-1L, 93L, 1L << 32, Long.MAX_VALUE, Long.MIN_VALUE)) {
        assertThrows(IndexOutOfBoundsException.class, () -> view.getLong(offset));
        assertThrows(IndexOutOfBoundsException.class, () -> view.putLong(offset, 1));
        assertThrows(IndexOutOfBoundsException.class, () -> view.put(offset, new byte[8]));
        assertThrows(IndexOutOfBoundsException.class, () -> view.slice(offset, 8));
      }
      assertThrows(IndexOutOfBoundsException.class, () -> view.get(0, new byte[8], 4, 5));
      assertEquals(0, view.getLong(92));
      assertEquals(100, view.asByteBuffer().clear().capacity());
    }
  }

  @Test
  void anArenaIsAttachedAndDetachedWithItsBytes() {
    try (Arena arena = Arena.createDetached(arena())) {
      arena.view().put(0, pattern(1, 100));
      assertRefused("invalid-argument", () -> arena.segment(0, 0));
      arena.attach(cache);
      assertRefused("in-use", () -> arena.attach(cache));
      assertRefused("in-use", cache::close);
      Segment keys = arena.segments(0).get(0);
      assertArrayEquals(pattern(1, 100), mover.read(keys, 100));
      try (Lease inside = cache.registerMemory(arena.address(), 100, Flags.CACHED_ONLY)) {
        assertEquals(keys.lkey(), inside.lkey());
        assertRefused("in-use", arena::close);
      }
      arena.detach();
      assertFalse(mover.accepts(keys));
    }
  }

  @Test
  void anArenaThatCannotFitIsExplained() {
    assertThrows(RdmapinException.class, () -> Arena.create(cache, Arena.options(1L << 46)));
    assertRefused("invalid-argument", () -> Arena.options(3 << 30));
    assertRefused("invalid-argument", () -> Pool.create(cache, pool(4).alignment(3)));
  }

  @Test
  void closingAnArenaUnmapsItAndEndsItsViews() {
    Arena arena = Arena.create(cache, arena());
    MemoryView view = arena.view();
    view.putLong(0, 1);
    arena.close();
    assertFalse(isMapped(view.address()));
    assertClosed(arena::close, arena::view, arena::info, arena::detach, () -> arena.attach(cache),
                 () -> arena.segment(0, 0), () -> view.getLong(0), () -> view.putInt(0, 1),
                 () -> view.slice(0, 8).get(0, new byte[8]), view::asByteBuffer);
  }

  @Test
  void aBufferMadeFromAnArenasByteBufferKeepsItMappedButNotRegistered() {
    Arena arena = Arena.create(cache, arena());
    Segment keys = arena.segment(0, 0);
    LongBuffer derived = arena.view().asByteBuffer().slice(8, 64).duplicate().asLongBuffer();
    arena.close();
    assertFalse(mover.accepts(keys));
    collect();
    assertEquals(5, derived.put(0, 5).get(0));
    derived = null;
    collectUntil(() -> !isMapped(keys.address()));
    assertClosed(arena::view);
  }

  @Test
  void aModelsAddressesCannotBeViewed() {
    try (Device model = Device.open("model:efa"); Cache onModel = Cache.create(model);
         Arena arena = Arena.create(onModel, Arena.options(SIZE));
         Pool pool = Pool.create(onModel, Pool.options(64, 2)); PoolBuffer buffer = pool.get()) {
      assertTrue(arena.info().assumed());
      assertRefused("invalid-argument", arena::view);
      assertRefused("invalid-argument", buffer::asByteBuffer);
    }
  }

  @Test
  void aPoolGrowsKeepsItsReserveAndMovesBytes() {
    try (Pool pool = Pool.create(cache, pool(2).maxBuffers(3).reserve(1));
         PoolBuffer first = pool.get(); PoolBuffer second = pool.get()) {
      assertRefused("pool-empty", pool::get);
      try (PoolBuffer receive = pool.getForReceive()) {
        mover.write(receive.segment(0), pattern(1, 4096));
        assertArrayEquals(pattern(1, 4096), bytesOf(receive.asByteBuffer()));
        assertEquals(new Pool.Stats(4096, 3, 3, 1, 3, 0, 2, 0, 0, 1), pool.stats());
      }
      first.view().put(0, pattern(2, 4096));
      second.view().put(0, pattern(3, 4096));
      assertArrayEquals(pattern(2, 4096), mover.read(first.segment(), 4096));
      assertThrows(IndexOutOfBoundsException.class, () -> first.view().getByte(4096));
      assertRefused("in-use", pool::close);
    }
  }

  @Test
  void aSecondCloseCannotPutBackTheNextUsersBuffer() {
    Pool pool = Pool.create(cache, pool(1));
    PoolBuffer first = pool.get();
    MemoryView view = first.view();
    first.close();
    try (PoolBuffer next = pool.get()) {
      assertEquals(view.address(), next.address());
      assertClosed(first::close, first::lkey, first::view, () -> view.putLong(0, 1));
      assertEquals(1, pool.stats().out());
    }
    pool.close();
    assertFalse(isMapped(view.address()));
    assertClosed(pool::close, pool::get, pool::stats, () -> pool.get(Duration.ofSeconds(1)));
  }

  @Test
  void aWaitEndsByTimeoutInterruptOrPut() throws Exception {
    try (Pool pool = Pool.create(cache, pool(1))) {
      PoolBuffer only = pool.get();
      assertRefused("pool-empty", () -> pool.get(Duration.ofSeconds(-1)));
      assertTrue(assertRefused("pool-empty", () -> pool.get(Duration.ofMillis(250)))
                     .problem()
                     .contains("250 ms"));
      assertEquals(2, pool.stats().refusals());

      FutureTask<PoolBuffer> interrupted =
          new FutureTask<>(() -> pool.get(Duration.ofDays(1L << 40)));
      startWaiter(pool, interrupted).interrupt();
      assertTrue(assertThrows(ExecutionException.class, interrupted::get).getCause()
                     instanceof InterruptedException);

      FutureTask<PoolBuffer> served = new FutureTask<>(() -> pool.get(Duration.ofMinutes(1)));
      startWaiter(pool, served);
      only.close();
      served.get().close();
    }
  }

  private static Thread startWaiter(Pool pool, FutureTask<PoolBuffer> wait) {
    Thread thread = new Thread(wait);
    thread.start();
    while (pool.stats().waiters() == 0 && !wait.isDone()) Thread.yield();
    return thread;
  }

  @Test
  void aPoolsByteBufferOutlivesPoolCacheAndDevice() {
    ByteBuffer bytes;
    long address;
    try (Device own = Device.open(); Cache ownCache = Cache.create(own);
         Pool pool = Pool.create(ownCache, pool(4)); PoolBuffer buffer = pool.get()) {
      bytes = buffer.asByteBuffer();
      address = buffer.address();
    }
    collect();
    assertEquals(5, bytes.putLong(0, 5).getLong(0));
    bytes = null;
    collectUntil(() -> !isMapped(address));
  }

  @Test
  void aClosedPoolsKeysDieAtOnceThoughItsByteBufferLives() {
    Pool pool = Pool.create(cache, pool(4));
    ByteBuffer bytes;
    Segment keys;
    try (PoolBuffer buffer = pool.get()) {
      bytes = buffer.asByteBuffer().put(0, pattern(1, 4096));
      keys = buffer.segment();
    }
    assertTrue(mover.accepts(keys));
    pool.close();
    assertFalse(mover.accepts(keys));
    assertEquals(0, cache.stats().pinnedBytes());
    assertArrayEquals(pattern(1, 4096), bytesOf(bytes));
  }

  @Test
  void aLeaseInsideAPoolKeepsItOpen() {
    try (Pool pool = Pool.create(cache, pool(4))) {
      Lease inside;
      try (PoolBuffer buffer = pool.get()) {
        inside = cache.registerMemory(buffer.address(), 8, Flags.REMOTE_READ);
        buffer.asByteBuffer().put(pattern(1, 8));
      }
      assertRefused("in-use", pool::close);
      assertArrayEquals(pattern(1, 8), mover.read(inside.segment(0, 0), 8));
      inside.close();
    }
    assertEquals(0, cache.stats().regions());
  }
}
