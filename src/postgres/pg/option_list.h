#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/error.h"
#include "postgres/pg/server.h"

namespace firn {

// The options of a table, a server or a statement as they were written: names and values, in order.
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

  // The caller holds an exclusive lock on the table.
  void Store(Oid relid) const;

  const auto& items() const { return items_; }
  bool operator==(const OptionList&) const = default;

 private:
  std::vector<std::pair<std::string, std::string>> items_;
};

// The last of the DefElems that has that name, or null.
DefElem* FindDefElem(List* definitions, std::string_view name);

Error InvalidOptionValue(const std::string& name, const std::string& value, const char* valid_values);

}  // namespace firn
