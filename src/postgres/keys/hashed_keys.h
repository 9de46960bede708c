#pragma once

// Lookups by a key that IndexKey::IsHashed.

#include "postgres/keys/index_key.h"
#include "postgres/transaction/file_lookup.h"

namespace firn {

// As LookUp, but keeps to the rows that may have this key. The first lookup in each file reads all of that file's keys.
LookupResult LookUpByHash(Relation table, Relation index, const KeyValues& wanted, protocol::LookupRequest request);

}  // namespace firn
