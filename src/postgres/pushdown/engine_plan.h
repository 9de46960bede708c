#pragma once

// What the planner hands to the executor: the work that one plan node gives to the engine.

#include <optional>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "iceberg/values/predicate.h"
#include "postgres/pg/server.h"
#include "postgres/pushdown/time_bounds.h"
#include "protocol/messages.h"

namespace firn {

// A value that PostgreSQL computes when the node starts. Its expression is in the node's custom_exprs.
struct ParameterSpec {
  enum class Use : uint8_t {
    kValue,
    // A value that is compared with a column is converted to the column's type, which may not hold it: `day < noon`.
    // It then becomes the next lower or higher value, or for kEquals one that no row has, so that the comparison's
    // result stays the same.
    kEquals,
    kRoundDown,
    kRoundUp,
    // The value is compared with what `steps` make of a column. A matching row's column is within these bounds.
    kEarliest,
    kLatest,
    // The value is a pattern for LIKE. A matching text is within these bounds, by its bytes.
    kFirstLike,
    kLastLike,
    kLastWithPrefix,  // The same for a plain prefix.
    kLimit,
    kOffset,
    kInterval,  // Three values: months, days and microseconds.
    kArray,     // Its elements as one list, whatever its dimensions.
    kZone,      // The value is a time zone's name, or NULL for the session's. The engine gets its ZoneTable.
    kUpper,     // The value is a collation's OID. The engine gets its CaseTable.
    kLower,
  };

  iceberg::Type target;  // The type that the engine gets.
  Use use = Use::kValue;
  bool is_list = false;  // An array, for IN.
  int32 pad_to = 0;      // The n of the char(n) that it is compared with.

  // For kEarliest and kLatest:
  TimeSteps steps;
  bool is_strict = false;          // The comparison is < or >.
  bool compares_instants = false;  // The steps give a timestamptz.

  bool operator==(const ParameterSpec&) const = default;
  FIRN_FIELDS(target, use, is_list, pad_to, steps, is_strict, compares_instants)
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
  Oid type = InvalidOid;  // With no type and no origin, the column is the row number, which becomes the TID.
  int32 typmod = -1;
  std::optional<Origin> origin;  // If set, the values are decoded by that table column's codec, not by `type`.
  bool is_for_engine = false;    // Its codec is Codec::ForEngine, not Codec::For.
  bool is_storable = false;      // A direct INSERT may write its values without the range checks of EncodeValue.
  bool operator==(const ColumnSpec&) const = default;
  FIRN_FIELDS(column, slot_index, type, typmod, origin, is_for_engine, is_storable)
};

// An expression that the backend computes for the engine. See protocol::Call.
struct CallSpec {
  std::vector<ColumnSpec> arguments;
  Oid result_type = InvalidOid;
  std::string reason;  // For EXPLAIN: what the engine lacks.

  FIRN_FIELDS(arguments, result_type, reason)
};

// See protocol::FirstRows, whose field is an attribute number here.
struct FirstRowsSpec {
  protocol::FirstRows order;
  std::vector<int32> count_parameters;  // Those of LIMIT and OFFSET.

  FIRN_FIELDS(order, count_parameters)
};

// One Iceberg table that the SQL reads.
struct ScanSpec {
  Oid relid = InvalidOid;
  Index range_table_index = 0;
  std::vector<AttrNumber> attnums;
  // For skipping data files. Until BindPlan fills them in, its fields are attribute numbers instead of field ids, and
  // each comparison's one value is the index of a parameter.
  iceberg::Predicate pruning;
  std::optional<int32> version_parameter;    // For firn.as_of: the parameter that has TimeTravelVersionOf's value.
  std::vector<protocol::Summary> summaries;  // With attribute numbers for fields.
  std::optional<FirstRowsSpec> first_rows;
  std::optional<int32> part_of;  // See protocol::TableScan. Then only the first two members are set.
  bool files_only = false;       // See RowUse.
  FIRN_FIELDS(relid, range_table_index, attnums, pruning, version_parameter, summaries, first_rows, part_of, files_only)
};

// What PostgreSQL's executor needs of the rows of a scan of one table.
struct RowUse {
  bool numbered = false;      // Each row comes with its row number, from which its TID is made.
  bool full_rows = false;     // The executor will fetch rows by TID, so the batches hold FullRows.
  bool fetched_late = false;  // It may fetch a row after later ones have been read, so the scan keeps all batches.
  bool is_cursor = false;     // WHERE CURRENT OF may ask the scan for its current row.
  // A DELETE that removes every row which the scan returns, and looks at none. A file in which every row matches is
  // then dropped without being read.
  bool deletes_matches = false;
  bool changes_matches = false;  // An UPDATE or DELETE of every row that the scan returns.
  bool files_only = false;       // The table is tiered in place, and another node scans its heap.
  bool has_xids = false;         // xmin or its kin is read.
  FIRN_FIELDS(numbered, full_rows, fetched_late, is_cursor, deletes_matches, changes_matches, files_only, has_xids)
};

// A scan of one table that sends a LookupRequest in place of SQL. PostgreSQL tests all of its conditions again.
struct LookupSpec {
  Oid index = InvalidOid;
  bool is_by_hash = false;  // See IndexKey::IsHashed.
  // If it may run more often than this, for the rows of a join or an outer query, DuckDB's one scan is quicker.
  double most_loops = 0;

  FIRN_FIELDS(index, is_by_hash, most_loops)
};

struct EnginePlan {
  // {N} stands for parameter N's values, {N*} for them as one list, and {N?} for whether there are any.
  // {C<oid>} stands for a collation, {E<oid>} for an enum's labels, and {I} for whether DateStyle is ISO.
  // Empty until the plan is translated.
  std::string sql;
  std::vector<ParameterSpec> parameters;
  std::vector<ScanSpec> scans;
  std::vector<std::vector<ColumnSpec>> inputs;  // From the node's child plans.
  std::vector<CallSpec> calls;                  // Their expressions follow the parameters' in custom_exprs.
  std::vector<ColumnSpec> outputs;
  RowUse rows;
  std::optional<LookupSpec> lookup;
  double table_rows = 0;                        // An estimate, for the table of the last scan.
  std::vector<std::string> not_pushed_because;  // For EXPLAIN: each step that was left to PostgreSQL, and why.
  FIRN_FIELDS(sql, parameters, scans, inputs, calls, outputs, rows, lookup, table_rows, not_pushed_because)
};

// To and from a plan's custom_private, which must be made of nodes. `original` is the part of PostgreSQL's plan that
// the node stands for, if that could run in its place.
List* ToPrivate(const EnginePlan& plan, Plan* original = nullptr);
EnginePlan FromPrivate(List* custom_private);
Plan* OriginalOf(const CustomScan* node);
// The same for a node that holds something else.
List* ToPrivate(const firn::Buffer& bytes, Plan* original);
std::string_view BytesOfPrivate(List* custom_private);

// How many items ToPrivate makes. More may follow them.
inline constexpr int kPrivateItems = 2;

}  // namespace firn
