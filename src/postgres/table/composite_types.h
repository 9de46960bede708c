#pragma once

// The types of inferred columns, with composite types made for structs.

#include <string>

#include "iceberg/values/schema.h"
#include "postgres/pg/server.h"

namespace firn {

// The table that such types stand beside and are named after.
struct TypeHome {
  static TypeHome Of(Oid relid);

  Oid schema;
  const char* table;
};

// SQL for the type of a column that holds `field`. Creates the composite types that it needs.
std::string MakeColumnType(const TypeHome& home, const iceberg::Field& field);

// Those types go with their column or table, unless something else uses them or another role owns them.
void NoteTypeMayBeUnused(Oid type);
void NoteDroppedTable(Oid relid);
void DropUnusedCompositeTypes();

}  // namespace firn
