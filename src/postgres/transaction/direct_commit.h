#pragma once

#include "postgres/catalog/records.h"
#include "postgres/table/layout.h"

namespace firn {

// A new version of a table that a statement makes at once, rather than at commit: one from another engine, or a change
// to its history. Like DDL's, it appears when the transaction commits, which keeps other commits waiting until then.
class DirectCommit {
 public:
  // With `only_adds` it is like an insert: it waits for no remover, and the transaction's own inserts may be pending.
  // Throws Error for any other pending change.
  DirectCommit(Oid relid, bool only_adds);

  const std::string& base() const { return locked_.metadata_location; }

  // Throws Error unless the rows that `version` has, and the base had not, are rows that the table can have.
  void CheckRows(const protocol::TableVersion& version, const std::string& branch) const;

  void Publish(const protocol::TableVersion& version, bool removed_rows) const;

 private:
  Oid relid_;
  MetadataPointer locked_;
};

}  // namespace firn
