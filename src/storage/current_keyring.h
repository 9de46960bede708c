#pragma once

// All requests share one AnyStore, but each brings its own role's credentials (common/keyring.h). AnyStore finds them
// in a thread-local variable. Code that hands work to another thread must pass the keyring along, or that thread would
// use the server's own credentials.

#include <utility>

#include "common/keyring.h"

namespace firn::storage {

// Makes `keyring` the thread's current one until the scope ends. The keyring must outlive the scope.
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
