// The C side of HitBench: the same hits, with no Java between them.
#include <jni.h>
#include <rdmapin/rdmapin.h>

// Returns the sum of the keys, or -1 after a failure.
extern "C" JNIEXPORT jlong JNICALL Java_rdmapin_HitBench_hitsInC(JNIEnv*, jclass, jlong cache,
                                                                 jlong address, jlong length,
                                                                 jint flags, jint count) {
  jlong sum = 0;
  for (jint hit = 0; hit < count; ++hit) {
    rdmapin_lease lease;
    if (rdmapin_acquire(reinterpret_cast<rdmapin_cache*>(cache), reinterpret_cast<void*>(address),
                        static_cast<size_t>(length), static_cast<uint32_t>(flags), &lease) != 0) {
      return -1;
    }
    sum += static_cast<jlong>(lease.first.keys.lkey);
    rdmapin_release(&lease);
  }
  return sum;
}
