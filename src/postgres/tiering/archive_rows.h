#pragma once

#include <vector>

#include "postgres/table/layout.h"
#include "postgres/tiering/range_partitions.h"

namespace firn {

// Makes rows of the archive from those of a heap table. No trigger and no row security policy sees a move.
// That evaluates the archive's constraints, so write the rows in AsOwner of the archive.
class ArchiveRows {
 public:
  ArchiveRows(Relation source, Relation archive);
  ArchiveRows(const ArchiveRows&) = delete;
  ArchiveRows& operator=(const ArchiveRows&) = delete;
  ~ArchiveRows();

  // For the source's rows.
  TupleTableSlot* slot() const { return source_slot_; }

  // These take the row in `slot()`, once it has passed the archive's constraints. Insert returns its number.
  void AppendTo(protocol::Batch& batch);
  uint64_t Insert();

  const TableLayout& layout() const { return *layout_; }

 private:
  auto Write(const auto& write);

  Relation archive_;
  const SharedLayout layout_;
  const std::vector<AttrNumber> numbers_;
  EState* state_;
  ResultRelInfo* target_;
  TupleTableSlot* source_slot_;
  TupleTableSlot* archive_slot_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace firn
