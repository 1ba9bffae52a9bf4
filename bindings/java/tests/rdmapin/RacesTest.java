package rdmapin;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

/** Two threads close an object while two others use it. */
final class RacesTest extends OnDevice {
  private static final int ROUNDS = 60;
  private static final int SIZE = 256 << 10;
  private static final ExecutorService THREADS = Executors.newFixedThreadPool(4);

  private final ByteBuffer buffer = ByteBuffer.allocateDirect(4096);

  @AfterAll
  static void stopThreads() {
    THREADS.shutdownNow();
  }

  @Test
  void aDevice() throws Exception {
    for (int round = 0; round < ROUNDS; ++round) {
      Device own = Device.open("model:efa");
      race(own, () -> Cache.create(own).close(), () -> assertTrue(own.info().model()));
    }
  }

  @Test
  void aCache() throws Exception {
    for (int round = 0; round < ROUNDS; ++round) {
      Cache own = Cache.create(device);
      race(own, () -> own.registerMemory(buffer, Flags.EXACT).close(), () -> {
        own.registerMemory(buffer, 0).close();
        own.flush();
      });
    }
  }

  @Test
  void aLease() throws Exception {
    for (int round = 0; round < ROUNDS; ++round) {
      Lease lease = cache.registerMemory(buffer, Flags.EXACT);
      race(lease,
           () -> assertEquals(4096, lease.segment(0, 0).length()), () -> lease.prefetch(0, 1, 0));
    }
    assertEquals(0, cache.stats().regions());
  }

  @Test
  void anArenaAndItsViews() throws Exception {
    byte[] bytes = new byte[SIZE];
    for (int round = 0; round < ROUNDS; ++round) {
      Arena arena = Arena.create(cache, Arena.options(SIZE));
      MemoryView view = arena.view();
      Runnable copy = () -> view.put(0, bytes);
      race(arena, copy, List.<Runnable>of(copy, () -> view.asByteBuffer().put(bytes), () -> {
        arena.detach();
        arena.attach(cache);
      }).get(round % 3));
    }
    assertEquals(0, cache.stats().regions());
  }

  @Test
  void aPoolAndItsViews() throws Exception {
    byte[] bytes = new byte[SIZE / 4];
    for (int round = 0; round < ROUNDS; ++round) {
      Pool pool = Pool.create(cache, Pool.options(bytes.length, 4));
      PoolBuffer out = pool.get();
      MemoryView view = out.view();
      race(() -> {
        try {
          out.close();
        } catch (IllegalStateException closedBefore) {
          // By the other closer, or in an attempt that was refused.
        }
        pool.close();
      }, () -> view.put(0, bytes), () -> pool.get().close());
    }
    assertEquals(0, cache.stats().regions());
  }

  @Test
  void aPoolBufferKeepsItsNextUsersBytes() throws Exception {
    // Long enough for the buffer to change hands during a copy.
    byte[] former = new byte[4 * SIZE];
    Arrays.fill(former, (byte) 1);
    byte[] own = Checks.pattern(1, 64);
    byte[] found = new byte[own.length];
    int tail = former.length - own.length;
    try (Pool pool = Pool.create(cache, Pool.options(former.length, 1))) {
      for (int round = 0; round < ROUNDS; ++round) {
        PoolBuffer out = pool.get();
        MemoryView view = out.view();
        CountDownLatch inUse = new CountDownLatch(1);
        Future<?> writer = THREADS.submit(() -> useUntilClosed(() -> view.put(0, former), inUse));
        inUse.await();
        out.close();
        try (PoolBuffer next = pool.get()) {
          next.view().put(tail, own);
          writer.get();
          next.view().get(tail, found);
          assertArrayEquals(own, found);
        }
      }
    }
  }

  /** Each use works until it throws because of the close, and exactly one close succeeds. */
  private static void race(AutoCloseable object, Runnable... uses) throws Exception {
    CountDownLatch inUse = new CountDownLatch(uses.length);
    List<Callable<Integer>> tasks = new ArrayList<>();
    for (Runnable use : uses) tasks.add(() -> useUntilClosed(use, inUse));
    for (int closer = 0; closer < 2; ++closer) tasks.add(() -> closeWhenFree(object, inUse));
    int closes = 0;
    for (Future<Integer> task : THREADS.invokeAll(tasks)) closes += task.get();
    assertEquals(1, closes);
  }

  private static int useUntilClosed(Runnable use, CountDownLatch inUse) {
    try {
      use.run();
    } finally {
      inUse.countDown();
    }
    try {
      for (int count = 1;; ++count) {
        use.run();
        // Closing is refused while a child is open, so leave it gaps.
        if (count % 4 == 0) LockSupport.parkNanos(count * 1000L);
      }
    } catch (IllegalStateException closed) {
      return 0;
    }
  }

  private static int closeWhenFree(AutoCloseable object, CountDownLatch inUse) throws Exception {
    inUse.await();
    while (true) {
      try {
        object.close();
        return 1;
      } catch (IllegalStateException closed) {
        return 0;
      } catch (RdmapinException refusal) {
        assertEquals("in-use", refusal.causeId());
        Thread.yield();
      }
    }
  }
}
