#pragma once

#include <vector>

#include "postgres/table/option_list.h"

namespace firn {

// CREATE TABLE in any form, also under EXPLAIN, with the access method resolved as PostgreSQL will resolve it.
bool CreatesIcebergTable(Node* statement);

// A temporary table cannot be an Iceberg table, so default_table_access_method does not make it one; PostgreSQL makes
// such tables for itself. Returns whether `statement`, which creates an Iceberg table, was turned to heap.
bool KeepTemporaryTableInHeap(Node* statement);

// Lives while PostgreSQL runs a statement that creates an Iceberg table. It takes the options out of it, since
// PostgreSQL would refuse them, and gives them to the table once that exists.
class TableCreation {
 public:
  explicit TableCreation(Node* statement);
  TableCreation(const TableCreation&) = delete;
  TableCreation& operator=(const TableCreation&) = delete;
  ~TableCreation();

  // Called for every new Iceberg relation.
  static void OnCreated(Oid relid);

  // The table of the innermost CREATE TABLE AS, once it exists; otherwise InvalidOid.
  static Oid TableToFill();

 private:
  void RoundComputedNumerics(Oid relid) const;

  TableCreation* const outer_;
  OptionList options_;
  bool has_query_ = false;
  Oid table_ = InvalidOid;
  std::vector<AttrNumber> computed_numerics_;
};

}  // namespace firn
