#pragma once

// What the planner hands to the executor: the work that one plan node gives to the engine.

#include <string>
#include <vector>

#include "iceberg/values/predicate.h"
#include "postgres/bridge/server.h"

namespace firn {

// A value that PostgreSQL computes when the scan starts. Its expression is in the node's custom_exprs.
struct ParameterSpec {
  // A value compared with a column may lie between two of the column's values, or beyond them all.
  // It then becomes the neighbour, or a value that no row has, that leaves the comparison's result the same.
  enum class Use : uint8_t { kEquals, kRoundDown, kRoundUp, kLimit, kOffset };

  iceberg::Type target;
  Use use = Use::kEquals;
  bool is_list = false;  // An array, for IN.

  bool operator==(const ParameterSpec&) const = default;
  FIRN_FIELDS(target, use, is_list)
};

// How the engine's next columns become one value of the node's scan slot.
struct OutputSpec {
  enum class Finish : uint8_t {
    kValue,     // One column.
    kSum,       // Of decimals: the sum's high and low parts, and how many decimals to show.
    kAverage,   // The same, then the count.
    kRowNumber  // The row's number, which is its TID.
  };

  Finish finish = Finish::kValue;
  Oid type = InvalidOid;
  int32 typmod = -1;
  int32 column = 0;  // The first of them in the engine's batch.
  int32 slot_index = 0;
  int32 scale = 0;                        // Of a sum's parts.
  AttrNumber attnum = InvalidAttrNumber;  // Set instead of the type for a column of the table.
  FIRN_FIELDS(finish, type, typmod, column, slot_index, scale, attnum)
};

struct EnginePlan {
  Oid relid = InvalidOid;
  std::vector<AttrNumber> attnums;  // The columns that `sql` names.
  // {N} stands for parameter N's values, and {N?} for whether a list has any.
  std::string sql;
  std::vector<ParameterSpec> parameters;
  // Its fields are attribute numbers, and its one value is a parameter's index.
  iceberg::Predicate pruning;
  std::vector<OutputSpec> outputs;

  std::optional<int32> version_parameter;  // For firn.as_of: the suffix of the version's address.

  bool numbered = false;
  bool full_rows = false;     // The batches hold FullRows, which the executor will fetch by TID...
  bool fetched_late = false;  // ...maybe after later rows have been read.
  bool is_cursor = false;
  bool deletes_matches = false;  // Every row that it returns is deleted unseen, so whole files need no reading.

  FIRN_FIELDS(relid, attnums, sql, parameters, pruning, outputs, version_parameter, numbered, full_rows, fetched_late,
              is_cursor, deletes_matches)
};

// To and from a plan's custom_private, which must be made of nodes.
List* ToPrivate(const EnginePlan& plan);
EnginePlan FromPrivate(List* custom_private);

}  // namespace firn
