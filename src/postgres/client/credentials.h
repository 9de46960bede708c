#pragma once

// Servers of the wrapper firn_store, whose user mappings hold the credentials for a location. See docs/stores.md.

#include "common/keyring.h"

namespace firn {

// The current role's, with a key for each such server in this database.
const Keyring& CurrentKeyring();

// What that last returned. For the end of a transaction, where no catalog can be read.
const Keyring& LastKeyring() noexcept;

}  // namespace firn
