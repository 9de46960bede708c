#pragma once

// What the planner hands to the executor: the work that one plan node gives to the engine.

#include <optional>
#include <string>
#include <vector>

#include "iceberg/values/predicate.h"
#include "postgres/pg/server.h"

namespace firn {

// A value that PostgreSQL computes when the node starts. Its expression is in the node's custom_exprs.
struct ParameterSpec {
  enum class Use : uint8_t {
    kValue,
    // A value compared with a column may lie between two of the column's values, or beyond them all.
    // It then becomes the neighbour, or a value that no row has, that leaves the comparison's result the same.
    kEquals,
    kRoundDown,
    kRoundUp,
    kLimit,
    kOffset,
    kInterval,  // Its three parts.
    kArray,     // Its elements as one list, whatever its dimensions.
    kZone,      // The table of the zone that it names, or with NULL the session's.
    kUpper,     // The case table of the collation that it is.
    kLower,
  };

  iceberg::Type target;
  Use use = Use::kValue;
  bool is_list = false;  // An array, for IN.
  int32 pad_to = 0;      // For a char(n).

  bool operator==(const ParameterSpec&) const = default;
  FIRN_FIELDS(target, use, is_list, pad_to)
};

// A column of one of the plan's scans.
struct Origin {
  int32 scan = 0;
  AttrNumber attnum = InvalidAttrNumber;

  bool operator==(const Origin&) const = default;
  FIRN_FIELDS(scan, attnum)
};

// A column of rows that cross between the backend and the engine, and its place in a slot.
struct ColumnSpec {
  int32 column = 0;
  int32 slot_index = 0;
  Oid type = InvalidOid;  // With no type and no origin, it is the row's number, which is its TID.
  int32 typmod = -1;
  std::optional<Origin> origin;  // Set instead of the type to read it as that column is read.
  bool is_transient = false;     // It has the form of Codec::ForEngine.
  bool is_storable = false;      // A table's column of its type could hold every value.
  FIRN_FIELDS(column, slot_index, type, typmod, origin, is_transient, is_storable)
};

struct ScanSpec {
  Oid relid = InvalidOid;
  Index range_table_index = 0;
  std::vector<AttrNumber> attnums;
  // Its fields are attribute numbers, and its one value is a parameter's index.
  iceberg::Predicate pruning;
  std::optional<int32> version_parameter;  // For firn.as_of: the suffix of the version's address.
  bool is_only_counted = false;            // Files in which every row matches need no reading.
  FIRN_FIELDS(relid, range_table_index, attnums, pruning, version_parameter, is_only_counted)
};

// What PostgreSQL's executor needs of the rows of a scan of one table.
struct RowUse {
  bool numbered = false;
  bool full_rows = false;     // The batches hold FullRows, which the executor will fetch by TID...
  bool fetched_late = false;  // ...maybe after later rows have been read.
  bool is_cursor = false;
  bool deletes_matches = false;  // Every row that it returns is deleted unseen, so whole files need no reading.
  FIRN_FIELDS(numbered, full_rows, fetched_late, is_cursor, deletes_matches)
};

struct EnginePlan {
  // {N} stands for parameter N's values, {N*} for them as one list, and {N?} for whether there are any.
  // Empty until the plan is translated.
  std::string sql;
  std::vector<ParameterSpec> parameters;
  std::vector<ScanSpec> scans;
  std::vector<std::vector<ColumnSpec>> inputs;  // From the node's child plans.
  std::vector<ColumnSpec> outputs;
  RowUse rows;
  std::string not_pushed_because;  // What PostgreSQL does above it, and why.
  FIRN_FIELDS(sql, parameters, scans, inputs, outputs, rows, not_pushed_because)
};

// To and from a plan's custom_private, which must be made of nodes. `original` is the part of PostgreSQL's plan that
// the node stands for, if that could run in its place.
List* ToPrivate(const EnginePlan& plan, Plan* original = nullptr);
EnginePlan FromPrivate(List* custom_private);
Plan* OriginalOf(const CustomScan* node);

// How many items ToPrivate makes. More may follow them.
inline constexpr int kPrivateItems = 2;

}  // namespace firn
