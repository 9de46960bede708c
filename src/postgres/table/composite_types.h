#pragma once

// A column that is inferred from a file may be a struct, for which PostgreSQL needs a named composite type. We create
// those types, and drop them when their column goes.

#include <string>

#include "iceberg/values/schema.h"
#include "postgres/pg/server.h"

namespace firn {

// The schema that the types are created in, and the table that they are named after.
struct TypeHome {
  static TypeHome Of(Oid relid);

  Oid schema;
  const char* table;
};

// SQL for the type of a column that holds `field`. Creates the composite types that it needs.
std::string MakeColumnType(const TypeHome& home, const iceberg::Field& field);

// A type that we made is dropped with its column or table, unless something else uses them or another role owns them.
void NoteTypeMayBeUnused(Oid type);
void NoteDroppedTable(Oid relid);
void DropUnusedCompositeTypes();

}  // namespace firn
