#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "postgres/catalog/records.h"
#include "postgres/table/foreign_table.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/options.h"
#include "postgres/types/codec.h"

namespace firn {

// An Iceberg decimal has one scale for all rows, so 10.50 in a numeric with no precision would come back as 10.5. A
// table that is tiered in place therefore has a further field for such a column, with each value's scale. These fields
// come after all columns, and are numbered as if they were attributes far past the last that PostgreSQL allows.
inline constexpr AttrNumber kScaleFieldOffset = 2000;
inline bool IsScaleField(int number) { return number > kScaleFieldOffset; }
inline AttrNumber ScaleFieldOf(int attnum) { return static_cast<AttrNumber>(attnum + kScaleFieldOffset); }
// The attribute whose value, or whose scale, a field holds.
inline AttrNumber AttributeOf(const Codec& field) { return static_cast<AttrNumber>(field.number % kScaleFieldOffset); }

// A table's attributes as Iceberg fields. Dropped and virtual columns have none.
struct TableLayout {
  // The column of `attnum`, or none.
  std::optional<size_t> Find(AttrNumber attnum) const;
  const iceberg::Schema& schema() const { return definition.schema; }
  // How many of the fields are columns, and not scale fields.
  size_t column_count() const;
  bool is_tiered() const { return options.is_tiered(); }
  bool has_lineage() const { return options.design.format_version >= 3; }
  // A table is registered at the end of the statement that creates it.
  bool is_registered() const { return !definition.uuid.empty(); }

  Oid relid = InvalidOid;
  std::string name;
  TableOptions options;
  Definition definition;                  // The stored definition, brought up to date with the attributes.
  std::vector<Codec> codecs;              // One for each field of the schema; `number` is the attribute's.
  std::optional<ExternalTable> external;  // For a foreign table, whose definition is only its schema.
  // What firn.branch named when the layout was made: in `branch` if the table has that branch, or else in
  // `missing_branch`. Both are empty for main. A cursor keeps its layout, and so the branch that it was opened on.
  std::string branch;
  std::string missing_branch;
  OwnedContext memory;
  mutable protocol::Batch one_row;  // Scratch space, which saves each buffered row some allocations.
};

using SharedLayout = std::shared_ptr<const TableLayout>;

// Fields keep the ids they have in the stored definition, and new ones get the next.
// `attributes` is the relation's descriptor, or in a rewrite the one from before.
std::shared_ptr<TableLayout> DeriveLayout(Relation relation, TupleDesc attributes);
// For options that are not in pg_class yet.
std::shared_ptr<TableLayout> DeriveLayout(Relation relation, TupleDesc attributes, OptionList options);

// The relation's layout, cached until ForgetLayouts: only this transaction's DDL can change a table that it uses.
SharedLayout LayoutOf(Relation relation);
SharedLayout LayoutOf(Oid locked_relid);
void ForgetLayouts();

// Null unless the connection's inserts may go to the table's write buffer. Deriving a layout takes longer than such an
// insert, so this one outlives the transaction. Only its columns and options are sure to be current.
SharedLayout LayoutForBuffer(Relation relation);

// That one if there is one, and otherwise LayoutOf.
SharedLayout LayoutForRows(Relation relation);

// A new column's value for existing rows. None if Iceberg cannot record it, which ddl/unfilled.h deals with.
std::optional<iceberg::Literal> ToInitialDefault(const TableLayout& layout, size_t column, Datum value);

// Whether an open table is tiered in place.
inline bool IsTiered(Relation table) { return IsIceberg(table) && HasHeap(table) && LayoutForRows(table)->is_tiered(); }

}  // namespace firn
