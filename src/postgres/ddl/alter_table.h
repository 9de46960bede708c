#pragma once

#include <functional>
#include <optional>

#include "postgres/table/option_list.h"

namespace firn {

// Lives while PostgreSQL runs an ALTER TABLE, of any table: an Iceberg table may be among its children.
// It refuses changes that would rewrite data files, and takes over those to an Iceberg table's options.
class TableAlteration {
 public:
  // `editable` returns a form of the statement that may be changed.
  TableAlteration(Node* statement, const std::function<Node*()>& editable);
  TableAlteration(const TableAlteration&) = delete;
  TableAlteration& operator=(const TableAlteration&) = delete;
  ~TableAlteration();

  // After PostgreSQL has run the statement.
  void Finish();

  // The innermost one, or null.
  static TableAlteration* Current();

  // Whether the statement checks existing rows, or computes new values from them.
  bool checks_rows() const { return checks_rows_; }
  bool recomputes_column() const { return recomputes_column_; }
  // Stores the options that the statement sets, ahead of a conversion to Iceberg that needs them.
  void StoreOptions();

 private:
  void Prepare(AlterTableStmt* statement, const std::function<Node*()>& editable);
  void TakeOptions(AlterTableStmt* statement, bool converts);

  TableAlteration* const outer_;
  Oid relid_ = InvalidOid;
  std::optional<OptionList> options_;
  bool checks_rows_ = false;
  bool recomputes_column_ = false;
};

inline bool IsAlteringTable() { return TableAlteration::Current() != nullptr; }

}  // namespace firn
