package rdmapin;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rdmapin.Checks.READ_WRITE;
import static rdmapin.Checks.assertClosed;
import static rdmapin.Checks.assertRefused;
import static rdmapin.Checks.bytesOf;
import static rdmapin.Checks.collect;
import static rdmapin.Checks.collectUntil;
import static rdmapin.Checks.pattern;

import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

final class LeasesTest extends OnDevice {
  private static final int SIZE = 64 << 10;

  private final ByteBuffer buffer = ByteBuffer.allocateDirect(SIZE).put(0, pattern(1, SIZE));

  private long address() {
    return Native.addressOf(buffer);
  }

  @Test
  void bytesMoveBothWaysAndTheSecondLeaseHits() {
    cache.declareStable(address(), SIZE);
    try (Lease first = cache.registerMemory(buffer, READ_WRITE);
         Lease second = cache.registerMemory(address(), SIZE, READ_WRITE)) {
      assertArrayEquals(pattern(1, SIZE), mover.read(first.segment(0, 0), SIZE));
      mover.write(second.segment(0, 0), pattern(2, SIZE));
      assertArrayEquals(pattern(2, SIZE), bytesOf(buffer));
      Segment whole = first.segment(0, 0);
      assertEquals(new Segment(address(), SIZE, second.remoteAddress(), second.lkey(),
                               second.rkey(), whole.handle(), whole.descriptor()),
                   whole);
    }
    cache.retractStable(address(), SIZE);
    Cache.Stats stats = cache.stats();
    assertEquals(List.of(1L, 1L, 1L), List.of(stats.hits(), stats.misses(), stats.registrations()));
  }

  @Test
  void aLeaseCoversPositionToLimitOfASlice() {
    ByteBuffer slice = buffer.slice(1001, 9000).position(7).limit(5007);
    try (Lease lease = cache.registerMemory(slice, Flags.REMOTE_READ)) {
      assertEquals(address() + 1008, lease.address());
      assertEquals(5000, lease.length());
      assertArrayEquals(bytesOf(slice), mover.read(lease.segment(0, 0), 5000));
    }
    assertEquals(List.of(7, 5007), List.of(slice.position(), slice.limit()));
  }

  @Test
  void aReadOnlyBufferGetsNoRightToWrite() {
    ByteBuffer readOnly = buffer.asReadOnlyBuffer();
    for (int right : List.of(Flags.LOCAL_WRITE, Flags.REMOTE_WRITE, Flags.REMOTE_ATOMIC)) {
      assertRefused("read-only-memory", () -> cache.registerMemory(readOnly, right));
    }
    try (Lease lease = cache.registerMemory(readOnly, Flags.REMOTE_READ)) {
      assertArrayEquals(pattern(1, SIZE), mover.read(lease.segment(0, 0), SIZE));
    }
  }

  @Test
  void aLeasedBufferStaysReachableEvenIfItsLeaseAndCacheDoNot() {
    // The cache can never be closed, so it is on a device that pins nothing.
    ByteBuffer forgotten = ByteBuffer.allocateDirect(4096);
    Cache.create(Device.open("model:efa")).registerMemory(forgotten, Flags.LOCAL_WRITE);
    WeakReference<ByteBuffer> weak = new WeakReference<>(forgotten);
    forgotten = null;
    collect();
    assertNotNull(weak.get());
  }

  @Test
  void manyLeasedBuffersStayReachableOnlyUntilClosed() {
    List<Lease> leases = new ArrayList<>();
    List<WeakReference<ByteBuffer>> buffers = new ArrayList<>();
    for (int count = 0; count < 300; ++count) {
      ByteBuffer each = buffer.slice(0, 100);
      leases.add(cache.registerMemory(each, Flags.LOCAL_READ));
      buffers.add(new WeakReference<>(each));
    }
    collect();
    assertFalse(buffers.stream().anyMatch(weak -> weak.refersTo(null)));
    for (Lease lease : leases) {
      assertRefused("in-use", cache::close);
      lease.close();
    }
    collectUntil(() -> buffers.stream().allMatch(weak -> weak.refersTo(null)));
  }

  @Test
  void badRequestsAreRefusedWithCauseRemedyAndErrno() {
    RdmapinException heap = assertRefused(
        "invalid-argument", () -> cache.registerMemory(ByteBuffer.allocate(8), 0));
    assertTrue(heap.getMessage().contains("allocateDirect"));
    assertRefused("invalid-argument", () -> cache.registerMemory(buffer.slice(0, 0), 0));
    assertRefused("invalid-argument", () -> cache.registerMemory(address(), 3 << 30, 0));
    assertRefused("invalid-argument", () -> cache.registerMemory(buffer, 1 << 30));
    assertRefused("length-overflow", () -> cache.registerMemory(-4096, 8192, 0));
    assertRefused("not-cached", () -> cache.registerMemory(buffer, Flags.CACHED_ONLY));
    assertEquals(14,
                 assertRefused("unmapped-memory", () -> cache.registerMemory(4096, 1, 0)).errno());
    assertThrows(NullPointerException.class, () -> cache.registerMemory(null, 0));
  }

  @Test
  void badNamesSettingsAndDomainsAreRefused() {
    assertTrue(assertRefused("invalid-argument", () -> Cache.create(device, "max_bytes=lots"))
                   .problem()
                   .contains("lots"));
    assertRefused("invalid-argument", () -> Cache.create(device, "watch=off\0,odp=auto"));
    assertRefused("invalid-argument", () -> Cache.create(device, "\ud83d\ude00\ud800".repeat(99)));
    assertRefused("invalid-argument", () -> Cache.create(List.of(), ""));
    assertRefused("invalid-argument", () -> Cache.create(List.of(device, device), ""));
    assertRefused("invalid-argument", () -> Device.open("teapot"));
    assertRefused("invalid-argument", () -> Device.fromPd(0));
    assertTrue(
        assertRefused("invalid-argument", () -> Device.fromPd(8)).remedy().contains("getObjId"));
  }

  @Test
  void settingsShowInTheStatistics() {
    try (Cache other = Cache.create(device, "watch=manual,max_regions=7,max_bytes=5G")) {
      other.registerMemory(buffer, 0).close();
      Cache.Stats stats = other.stats();
      assertEquals("manual", stats.watch());
      assertEquals(List.of(7L, 5L << 30, 1L),
                   List.of(stats.maxRegions(), stats.maxBytes(), stats.regions()));
      assertTrue(stats.pinnedBytes() >= SIZE);
      other.invalidate(address(), 1);
      other.progress();
      assertEquals(1, other.stats().invalidations());
      other.registerMemory(buffer, 0).close();
      other.flush();
      assertEquals(0, other.stats().regions());
    }
  }

  @Test
  void keysDieAtRevokeAndWithAnExactLease() {
    Segment kept;
    try (Lease lease = cache.registerMemory(buffer, Flags.REMOTE_READ)) {
      kept = lease.segment(0, 0);
      assertTrue(mover.accepts(kept));
      assertRefused("in-use", () -> cache.revoke(address(), 1));
    }
    cache.revoke(address(), 1);
    assertFalse(mover.accepts(kept));

    try (Lease lease = cache.registerMemory(buffer, Flags.REMOTE_READ | Flags.EXACT)) {
      kept = lease.segment(0, 0);
      assertTrue(mover.accepts(kept));
    }
    assertFalse(mover.accepts(kept));
  }

  @Test
  void eachDeviceOfACacheHasItsOwnKeys() {
    try (Device second = Device.open(); Mover secondMover = new Mover(second);
         Cache both = Cache.create(List.of(device, second), "");
         Lease lease = both.registerMemory(buffer, Flags.REMOTE_READ)) {
      assertArrayEquals(bytesOf(buffer.slice(100, 50)),
                        secondMover.read(lease.segment(1, 100), 50));
      assertEquals(1, lease.segments(1).size());
      assertRefused("invalid-argument", () -> lease.segment(2, 0));
      assertRefused("invalid-argument", () -> lease.segment(0, SIZE));
    }
  }

  @Test
  void onDemandPagingIsRefusedWhereAbsentAndPrefetchIsChecked() {
    try (Device model = Device.open("model:efa")) {
      assertTrue(model.info().model());
      assertRefused("invalid-argument", model::pd);
      assertRefused("odp-unsupported", () -> {
        try (Cache paging = Cache.create(model, "odp=explicit")) {
          paging.registerMemory(buffer, 0).close();
        }
      });
    }
    try (Lease lease = cache.registerMemory(buffer, Flags.REMOTE_READ)) {
      lease.prefetch(0, SIZE, Lease.PREFETCH_WAIT);
      assertRefused("invalid-argument", () -> lease.prefetch(0, (1L << 32) + 1, 0));
      assertRefused("invalid-argument", () -> lease.prefetch(0, 1, Lease.PREFETCH_WRITE));
    }
  }

  @Test
  void closingOutOfOrderIsRefusedAndWhatIsClosedThrows() {
    Device own = Device.open();
    Cache ownCache = Cache.create(own);
    Lease lease = ownCache.registerMemory(buffer, 0);
    assertRefused("in-use", own::close);
    assertRefused("in-use", ownCache::close);
    ownCache.registerMemory(buffer, 0).close();

    lease.close();
    assertClosed(lease::close, lease::address, lease::length, lease::lkey, lease::rkey,
                 lease::remoteAddress, () -> lease.segments(0), () -> lease.prefetch(0, 1, 0));
    ownCache.close();
    assertClosed(ownCache::close, ownCache::stats, ownCache::flush,
                 () -> ownCache.registerMemory(buffer, 0),
                 () -> ownCache.registerMemory(address(), 1, 0),
                 () -> Arena.create(ownCache, Arena.options(4096)),
                 () -> Pool.create(ownCache, Pool.options(64, 1)));
    own.close();
    assertClosed(own::close, own::info, own::pd, () -> Cache.create(List.of(device, own), ""));
  }
}
