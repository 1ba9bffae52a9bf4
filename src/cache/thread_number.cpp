#include "cache/thread_number.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <bit>
#include <utility>

namespace rdmapin::core {
namespace {

// No lock, so that it is sound in a forked child. Number 0 is never given out.
constinit std::array<std::atomic<std::uint64_t>, kMostThreads / 64> numbers_in_use{1};

void give_back(void* /*unused*/) {
  const std::uint32_t number = std::exchange(thread_number, 0);
  numbers_in_use[number / 64] &= ~(std::uint64_t{1} << number % 64);
}

// A key, not a thread_local destructor: registering one of those aborts when memory is short.
pthread_key_t exit_key;
pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
bool have_exit_key = false;

}  // namespace

bool assign_thread_number() {
  pthread_once(&exit_key_once,
               [] { have_exit_key = pthread_key_create(&exit_key, give_back) == 0; });
  for (std::uint32_t word = 0; word < numbers_in_use.size(); ++word) {
    for (std::uint64_t bits = numbers_in_use[word]; ~bits != 0;) {
      const auto bit = static_cast<std::uint32_t>(std::countr_one(bits));
      if (!numbers_in_use[word].compare_exchange_weak(bits, bits | std::uint64_t{1} << bit))
        continue;
      thread_number = word * 64 + bit;
      if (have_exit_key) pthread_setspecific(exit_key, &thread_number);
      return true;
    }
  }
  return false;
}

}  // namespace rdmapin::core
