#pragma once

#include <optional>
#include <string>
#include <vector>

#include "postgres/table/layout.h"

namespace firn {

// A table or view of changes, checked against the Iceberg table that they are for.
class ChangeFeed {
 public:
  struct Names {
    std::vector<std::string> keys;
    std::string operation;
    std::optional<std::string> order;
  };

  // Throws Error if the source, the keys or the names do not fit.
  ChangeFeed(Relation target, const TableLayout& layout, Relation source, const Names& names);

  // One statement that reads the source once and inserts each key's last change, unless that is a delete. It returns
  // a row for each key: the key's columns, then an operation among its changes that is not valid, if there is one.
  const std::string& Sql() const { return sql_; }
  void CheckOperation(TupleTableSlot* row) const;

  // As positions in the layout.
  const std::vector<size_t>& key_columns() const { return key_columns_; }

 private:
  std::vector<size_t> key_columns_;
  std::string sql_;
};

}  // namespace firn
