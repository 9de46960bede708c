#pragma once

// Table options. They live in pg_class.reloptions, where \d+ and pg_dump show them. docs/options.md lists them.

#include <optional>
#include <string>

#include "iceberg/values/table_design.h"
#include "postgres/pg/option_list.h"

namespace firn {

inline constexpr char kWriteBufferOption[] = "write_buffer";
inline constexpr char kTimeColumnOption[] = "time_column";

inline constexpr char kCatalogOption[] = "catalog";
inline constexpr char kReadOnlyOption[] = "read_only";

// Keeps the options that Iceberg tables have, or those that heap tables have too.
void KeepIcebergOptions(OptionList& list);
void KeepHeapOptions(OptionList& list);

// Adds what the settings choose for a new table.
void AddDefaultOptions(OptionList& list);

// Throws Error unless an Iceberg table has an option of this name.
void CheckOptionName(const std::string& name);

// Raises heap's error for a bad value of one of its options. Call it after TableOptions::Parse.
void CheckHeapOptions(OptionList list);
// The same for all of them, for a relation of that kind.
void CheckAsPostgresWould(const OptionList& list, char relkind);
bool IsToastOption(const DefElem* option);

// Whether the table is tiered in place, also if it is not registered yet.
bool IsTiered(Oid relid);
// Such a table's versions hold only its archived rows. `action` is what the user asked for, such as "roll back".
void CheckNotTiered(Oid relid, const char* action);

// The same for a table in another catalog (remote_table.h).
bool IsRemote(Oid relid);
void CheckNotRemote(Oid relid, const char* action);

struct TableOptions {
  // Throws Error for an unknown name or a bad value.
  static TableOptions Parse(const OptionList& list);

  // Whether the table is tiered in place: its write buffer is its old heap, and keeps a row until a policy finds it
  // due.
  bool is_tiered() const { return !time_column.empty(); }

  bool is_remote() const { return !catalog.empty(); }

  std::optional<std::string> location;
  std::string catalog;  // The name of a foreign server.
  bool is_read_only = false;
  bool clamp = false;
  bool autovacuum = true;
  bool write_buffer = false;
  int64_t flush_interval_ms = 60'000;
  std::string time_column;
  std::optional<int64_t> max_snapshot_age;
  iceberg::TableDesign design;  // Without a schema.
};

}  // namespace firn
