#pragma once

// Checks a key over many rows at once. The engine groups the rows by the key's plain columns, and PostgreSQL sorts only
// those that it could not tell apart.

#include <functional>

#include "postgres/keys/index_key.h"

namespace firn {

// The rows to check, in the table's newest state with all of this transaction's changes.
struct CheckedRows {
  enum class Among : uint8_t {
    kAll,
    kOwn,      // Only a duplicate of a row that is in no committed file need be found.
    kChanged,  // Only a duplicate of a row that the version `before` lacked.
  };

  std::string branch;  // Empty for main.
  Among among = Among::kAll;
  std::string before;
};

// Calls `refuse` with each key that two rows have, until that raises an error.
void FindDuplicateKey(Relation table, Relation index, const CheckedRows& rows,
                      const std::function<void(const KeyValues&)>& refuse);

// For each unique index of the table. Raises heap's error for a new row whose key exists.
void CheckKeys(Relation table, const CheckedRows& rows);

// The same after a statement has moved the table's pointer from `before`, for the rows that are new on a branch.
void CheckKeysSince(Relation table, const std::string& before, const std::string& branch);

}  // namespace firn
