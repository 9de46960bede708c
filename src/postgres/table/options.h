#pragma once

// Table options. They live in pg_class.reloptions, where \d+ and pg_dump show them. docs/options.md lists them.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/error.h"
#include "iceberg/values/table_design.h"
#include "postgres/bridge/server.h"

namespace firn {

// As written: names and values, in order.
class OptionList {
 public:
  static OptionList Of(Oid relid);
  static OptionList OfForeignTable(Oid relid);
  // Those of the role's mapping, or else of PUBLIC's. None if there is neither.
  static OptionList OfUserMapping(Oid server, Oid role);
  // From the DefElems of WITH (...).
  static OptionList From(List* definitions);

  const std::string* Find(std::string_view name) const;
  std::string Get(std::string_view name, const std::string& otherwise = {}) const;
  bool IsOn(const std::string& name, bool otherwise) const;
  List* ToDefinitions() const;
  void Set(const std::string& name, std::string value);
  void Set(DefElem* definition);
  void Remove(std::string_view name);
  // Keeps the options that Iceberg tables have, or those that heap tables have too.
  void KeepIcebergOptions();
  void KeepHeapOptions();

  // The caller holds an exclusive lock on the table.
  void Store(Oid relid) const;

  const auto& items() const { return items_; }
  bool operator==(const OptionList&) const = default;

 private:
  std::vector<std::pair<std::string, std::string>> items_;
};

// Throws Error unless an Iceberg table has an option of this name.
void CheckOptionName(const std::string& name);

Error InvalidOptionValue(const std::string& name, const std::string& value, const char* valid_values);

struct TableOptions {
  // Throws Error for an unknown name or a bad value.
  static TableOptions Parse(const OptionList& list);

  std::optional<std::string> location;
  bool clamp = false;
  bool autovacuum = true;
  std::optional<int64_t> max_snapshot_age;
  iceberg::TableDesign design;  // Without a schema.
};

}  // namespace firn
