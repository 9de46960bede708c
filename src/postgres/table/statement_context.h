#pragma once

// PostgreSQL runs a utility statement by calling back into the access method and the object access hook, and tells
// neither which statement it is running. So the utility hook notes here what they need to know. Statements nest:
// through subcommands, event triggers and functions.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <set>
#include "iceberg/values/schema.h"
#include "postgres/pg/option_list.h"
#include "protocol/catalog_messages.h"

namespace firn {

// A CREATE TABLE, in any form, of an Iceberg table.
struct TableCreation {
  OptionList options;  // Taken out of the statement, since PostgreSQL would refuse them.
  bool has_query = false;
  std::vector<AttrNumber> computed_numerics;
  Oid table_to_fill = InvalidOid;  // With a query, once the table exists.
};

// An Iceberg table that exists before the CREATE TABLE that gives it a relation. See ddl/existing_table.h.
struct ExistingTable {
  Oid schema = InvalidOid;
  std::string name;
  protocol::DescribedTable table;
  std::string owner;
  bool has_given_design = false;  // The statement has columns or options of its own, which the table is to follow.
};

// An ALTER TABLE of any table, since an Iceberg table may be among its children.
struct TableAlteration {
  Oid relid = InvalidOid;
  std::optional<OptionList> options;  // Those that an Iceberg table is to get, until they are stored.
  bool checks_rows = false;
  bool recomputes_column = false;
  bool adds_column = false;
  // By Iceberg table: the columns whose stored values it changes.
  std::map<Oid, std::set<AttrNumber>> changed_columns;
};

// What existing rows hold in the new columns of a table.
using InitialDefaults = std::map<AttrNumber, iceberg::Literal>;

// A table that ALTER TABLE rewrites, and that is an Iceberg table before or afterwards. See ddl/rewrite.h.
struct TableRewrite {
  enum class Kind : uint8_t {
    kConverts,  // To Iceberg, or from it.
    kKeepsFiles,
    kRewritesFiles,
  };

  bool keeps_files() const { return kind == Kind::kKeepsFiles; }
  bool rewrites_files() const { return kind == Kind::kRewritesFiles; }

  Kind kind = Kind::kConverts;

  std::set<iceberg::FieldId> retired_fields;  // Of the changed columns, which get new ids.
  bool reads_heap = false;                    // The scan has got past the files, to the heap of a tiered table.
  bool recomputes_column = false;
  bool computes_values = false;  // It keeps its files, and a column is new or recomputed.
  bool has_seen_row = false;
  bool has_taken_buffer = false;
  bool has_taken_files = false;
  InitialDefaults defaults;  // The rewrite clears them from the catalog.
};

// Lives while a utility statement runs.
struct StatementContext {
  StatementContext();
  StatementContext(const StatementContext&) = delete;
  StatementContext& operator=(const StatementContext&) = delete;
  ~StatementContext();

  StatementContext* const outer;
  std::optional<TableCreation> creation;
  std::optional<ExistingTable> existing;
  std::optional<TableAlteration> alteration;
  std::map<Oid, TableRewrite> rewrites;  // The outermost ALTER TABLE holds them all.
  bool fills_view = false;               // It creates or refreshes a materialized view...
  Oid view_to_fill = InvalidOid;         // ...which is this Iceberg view, once that has been emptied.
  bool compares_view = false;            // It is a REFRESH CONCURRENTLY.
  bool validates = false;                // It scans tables to check them. See ddl/validation.h.
  std::string validated_branch;          // In the server's encoding, since nothing can be converted after an error.
  bool follows_external_schema = false;  // It brings a foreign table's columns up to date, by further statements.
  bool rebuilds_valid_index = false;     // Its keys need no check.
  bool vacuums_database = false;         // It is a VACUUM or ANALYZE that names no table.
};

// The innermost utility statement. Outside any, it is one that does none of those things.
StatementContext& CurrentStatement();

// The innermost running statement for which `test` holds, or null.
StatementContext* FindStatement(const auto& test) {
  StatementContext* statement = &CurrentStatement();
  while (statement != nullptr && !std::invoke(test, *statement)) statement = statement->outer;
  return statement;
}

// The innermost of each among all the running statements, or null.
TableCreation* CurrentCreation();
TableAlteration* CurrentAlteration();
inline bool IsAlteringTable() { return CurrentAlteration() != nullptr; }
bool IsFollowingExternalSchema();
// Null unless the table is being rewritten.
TableRewrite* FindRewrite(Oid relid);

}  // namespace firn
