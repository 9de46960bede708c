#pragma once

#include "postgres/pg/server.h"

namespace firn {

enum class TypeChange : uint8_t {
  kKeepsValues,
  kChecksValues,  // It keeps them, but a domain or a CHECK constraint must see each.
  kChangesValues,
};

// What an ALTER COLUMN TYPE does to the stored values of Iceberg table `relid`. Throws Error if it changes them, and
// the files may not be rewritten.
TypeChange CheckTypeChange(Oid relid, const AlterTableCmd* command);

// PostgreSQL rewrites no table for a change between types with the same bytes, though their Iceberg types may differ.
// This makes it do so.
void ForceRewrite(AlterTableCmd* command);

}  // namespace firn
