#pragma once

// Servers of the wrapper firn_store, whose user mappings hold the credentials for a location. See docs/stores.md.

#include "common/keyring.h"

namespace firn {

// The current role's credentials, with a key for each such server in this database. They go with every request.
const Keyring& CurrentKeyring();

// While it lives, every role reaches the files below `folder` with the key of the role that made it.
class LentCredentials {
 public:
  explicit LentCredentials(std::string folder);
  LentCredentials(const LentCredentials&) = delete;
  LentCredentials& operator=(const LentCredentials&) = delete;
  ~LentCredentials();

 private:
  bool has_key_ = false;
};

// What CurrentKeyring last returned. For the end of a transaction, where no catalog can be read.
const Keyring& LastKeyring() noexcept;

}  // namespace firn
