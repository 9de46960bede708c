#pragma once

// Stores are shared, but a keyring is one request's. So each thread has a current one, and whoever hands work to
// another thread hands that over too.

#include <utility>

#include "common/keyring.h"

namespace firn::storage {

// Makes a keyring, which must outlive it, the thread's current one for a scope.
class UsingKeyring {
 public:
  explicit UsingKeyring(const Keyring* keyring) : outer_(std::exchange(current, keyring)) {}
  UsingKeyring(const UsingKeyring&) = delete;
  UsingKeyring& operator=(const UsingKeyring&) = delete;
  ~UsingKeyring() { current = outer_; }

  // Null if there is none.
  static const Keyring* Current() { return current; }

 private:
  static inline thread_local const Keyring* current = nullptr;
  const Keyring* outer_;
};

// `work`, for another thread to run with this thread's keyring.
auto WithCurrentKeyring(auto work) {
  return [work, keyring = UsingKeyring::Current()] {
    const UsingKeyring scope(keyring);
    return work();
  };
}

}  // namespace firn::storage
