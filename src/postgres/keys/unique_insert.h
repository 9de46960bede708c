#pragma once

// A B-tree checks a new entry against the buffered rows. This adds the rows in files.

#include <functional>

#include "postgres/keys/index_key.h"

namespace firn {

// `insert` is the B-tree's own aminsert, and the result has the same meaning. `check` is not UNIQUE_CHECK_NO.
bool InsertUniqueEntry(Relation table, Relation index, const KeyValues& entry, IndexUniqueCheck check,
                       const std::function<bool()>& insert);

// For a key that two rows have. Returns whether it has waited for a transaction that may have removed one of them.
bool WaitForRemoverOfKey(Relation table, Relation index, const KeyValues& entry);

// False only if no row has the key, in the buffer or in a file. The caller has AccessExclusiveLock on the table.
bool MayBeDuplicate(Relation table, Relation index, const KeyValues& entry);

// Raises heap's error for a new row whose key exists.
[[noreturn]] void RefuseDuplicateKey(Relation table, Relation index, KeyValues key);

}  // namespace firn
