// How pointers, texts, numbers and failures cross between C and Java.
#pragma once

#include <jni.h>
#include <rdmapin/rdmapin.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace rdmapin::jni {

template <class T>
T* pointer(jlong value) {
  return reinterpret_cast<T*>(value);
}

inline jlong number(const void* address) { return reinterpret_cast<jlong>(address); }
inline std::uint64_t wide(jlong value) { return static_cast<std::uint64_t>(value); }
inline std::uint32_t narrow(jint value) { return static_cast<std::uint32_t>(value); }

// Null if an exception is pending.
inline jbyteArray to_bytes(JNIEnv* env, const char* text) {
  if (env->ExceptionCheck()) return nullptr;
  const auto length = static_cast<jsize>(std::strlen(text));
  jbyteArray bytes = env->NewByteArray(length);
  if (bytes != nullptr) {
    env->SetByteArrayRegion(bytes, 0, length, reinterpret_cast<const jbyte*>(text));
  }
  return bytes;
}

// A byte[][] that is filled in order. Null if an exception is pending.
class Texts {
 public:
  Texts(JNIEnv* env, std::size_t count) : env_(env) {
    if (env->ExceptionCheck()) return;
    if (jclass element = env->FindClass("[B")) {
      array_ = env->NewObjectArray(static_cast<jsize>(count), element, nullptr);
    }
  }

  Texts& add(const char* text) {
    if (jbyteArray bytes = to_bytes(env_, text)) {
      env_->SetObjectArrayElement(array_, next_++, bytes);
      env_->DeleteLocalRef(bytes);
    }
    return *this;
  }

  jobjectArray array() const { return array_; }

 private:
  JNIEnv* env_;
  jobjectArray array_ = nullptr;
  jsize next_ = 0;
};

// A byte[] that ends in NUL, as a C string. Null if an exception is pending.
class Text {
 public:
  Text(JNIEnv* env, jbyteArray array)
      : env_(env), array_(array), bytes_(env->GetByteArrayElements(array, nullptr)) {}
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  ~Text() {
    if (bytes_ != nullptr) env_->ReleaseByteArrayElements(array_, bytes_, JNI_ABORT);
  }

  const char* get() const { return reinterpret_cast<const char*>(bytes_); }

 private:
  JNIEnv* env_;
  jbyteArray array_;
  jbyte* bytes_;
};

template <class... Values>
void fill(JNIEnv* env, jlongArray numbers, Values... values) {
  const std::array<jlong, sizeof...(values)> all{static_cast<jlong>(values)...};
  env->SetLongArrayRegion(numbers, 0, all.size(), all.data());
}

[[gnu::cold]] inline void throw_last_error(JNIEnv* env) {
  const rdmapin_error& error = *rdmapin_last_error();
  jbyteArray cause = to_bytes(env, error.cause);
  jbyteArray message = to_bytes(env, error.message);
  jbyteArray remedy = to_bytes(env, error.remedy);
  if (remedy == nullptr) return;
  jclass type = env->FindClass("rdmapin/RdmapinException");
  if (type == nullptr) return;
  jmethodID make = env->GetStaticMethodID(type, "of", "(I[B[B[B)Lrdmapin/RdmapinException;");
  if (make == nullptr) return;
  jobject exception = env->CallStaticObjectMethod(type, make, -error.code, cause, message, remedy);
  if (!env->ExceptionCheck()) env->Throw(static_cast<jthrowable>(exception));
}

// Turns a call's failure into a pending exception.
inline bool check(JNIEnv* env, int code) {
  if (code != 0) throw_last_error(env);
  return code == 0;
}

}  // namespace rdmapin::jni
