import java.nio.ByteBuffer;
import rdmapin.Arena;
import rdmapin.Cache;
import rdmapin.Device;
import rdmapin.Flags;
import rdmapin.Lease;
import rdmapin.Pool;
import rdmapin.PoolBuffer;
import rdmapin.RdmapinException;

/** Run it with: java -cp rdmapin.jar Example.java [DEVICE] */
public final class Example {
  private Example() {}

  public static void main(String[] arguments) {
    try (Device device = Device.open(arguments.length > 0 ? arguments[0] : "auto");
         Cache cache = Cache.create(device)) {
      System.out.println("device: " + device.info().name());
      leaseABuffer(cache);
      useAnArena(cache);
      useAPool(cache);
    } catch (RdmapinException refusal) {
      System.err.println(refusal.getMessage());
      System.exit(1);
    }
  }

  private static void leaseABuffer(Cache cache) {
    ByteBuffer message = ByteBuffer.allocateDirect(64 << 10);
    for (int transfer = 0; transfer < 3; ++transfer) {
      try (Lease lease = cache.registerMemory(message, Flags.REMOTE_READ)) {
        // Post the transfer here, and wait for its completion.
        System.out.printf("buffer: rkey %d for %#x%n", lease.rkey(), lease.remoteAddress());
      }
    }
    System.out.printf("misses: %d, hits: %d%n", cache.stats().misses(), cache.stats().hits());
  }

  private static void useAnArena(Cache cache) {
    try (Arena arena = Arena.create(cache, Arena.options(1L << 20).rights(Flags.REMOTE_READ))) {
      arena.view().putLong(arena.size() - Long.BYTES, 42);
      System.out.printf("arena: %d bytes, rkey %d%n", arena.size(), arena.segment(0, 0).rkey());
    }
  }

  private static void useAPool(Cache cache) {
    try (Pool pool = Pool.create(cache, Pool.options(4096, 16).rights(Flags.LOCAL_WRITE));
         PoolBuffer buffer = pool.get()) {
      buffer.asByteBuffer().putInt(7);
      System.out.printf("pool: %d bytes, lkey %d%n", buffer.length(), buffer.lkey());
    }
  }
}
