#pragma once

// Servers of the wrapper firn_store, whose user mappings hold the credentials for a location. See docs/stores.md.

#include "common/keyring.h"
#include "postgres/pg/option_list.h"

namespace firn {

// The options of the current role's mapping, or else PUBLIC's. Our maintenance falls back on the server's owner's.
OptionList UserMappingOf(const ForeignServer& server);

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

// What a REST catalog has given for the folder of one of its tables. It counts until the transaction ends.
void UseVendedCredentials(StoreCredentials key);
void ForgetVendedCredentials() noexcept;

// What CurrentKeyring last returned. For the end of a transaction, where no catalog can be read.
const Keyring& LastKeyring() noexcept;

}  // namespace firn
