// What the Java tests need from C: bytes moved through keys, and a protection domain of their own.
#include <infiniband/verbs.h>
#include <jni.h>

#include <cerrno>

#include "transfer/transfer.hpp"

#define HELPER(type, name) extern "C" JNIEXPORT type JNICALL Java_rdmapin_Helper_##name

using rdmapin::transfer::Mover;

// 0 if the device moves no data.
HELPER(jlong, openMover)(JNIEnv*, jclass, jlong device) {
  auto mover = rdmapin::transfer::open_mover(reinterpret_cast<rdmapin_device*>(device));
  return reinterpret_cast<jlong>(mover.release());
}

HELPER(void, closeMover)(JNIEnv*, jclass, jlong mover) { delete reinterpret_cast<Mover*>(mover); }

HELPER(jint, move)
(JNIEnv* env, jclass, jlong mover, jlongArray fields, jbyteArray array, jboolean write) {
  rdmapin_segment segment{};
  env->GetLongArrayRegion(fields, 0, env->GetArrayLength(fields),
                          reinterpret_cast<jlong*>(&segment));
  if (env->ExceptionCheck()) return -EINVAL;
  jbyte* const elements = env->GetByteArrayElements(array, nullptr);
  if (elements == nullptr) return -ENOMEM;
  const std::span bytes{reinterpret_cast<std::byte*>(elements),
                        static_cast<std::size_t>(env->GetArrayLength(array))};
  Mover& self = *reinterpret_cast<Mover*>(mover);
  const int code = write != JNI_FALSE ? self.write(segment, bytes) : self.read(segment, bytes);
  env->ReleaseByteArrayElements(array, elements, 0);
  return code;
}

// As DiSNI makes one. 0 if there is no verbs device.
HELPER(jlong, allocatePd)(JNIEnv*, jclass) {
  ibv_device** const devices = ibv_get_device_list(nullptr);
  if (devices == nullptr) return 0;
  ibv_context* const context = devices[0] != nullptr ? ibv_open_device(devices[0]) : nullptr;
  ibv_free_device_list(devices);
  return context != nullptr ? reinterpret_cast<jlong>(ibv_alloc_pd(context)) : 0;
}

// EBUSY while a region is registered in it.
HELPER(jint, deallocatePd)(JNIEnv*, jclass, jlong pointer) {
  auto* const pd = reinterpret_cast<ibv_pd*>(pointer);
  ibv_context* const context = pd->context;
  const int code = ibv_dealloc_pd(pd);
  return code != 0 ? code : ibv_close_device(context);
}
