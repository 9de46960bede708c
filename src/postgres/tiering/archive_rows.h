#pragma once

#include <vector>

#include "postgres/table/layout.h"
#include "postgres/tiering/range_partitions.h"

namespace firn {

// Whether moved rows could duplicate a key of the archive. The check reads them all, when the transaction commits.
enum class KeyCheck : uint8_t { kNeeded, kNotNeeded };

// Writes a heap table's rows to the archive without the executor, so that no trigger or row security policy applies.
// The archive's constraints are still checked, and may call its owner's functions: write inside AsOwner of the archive.
class ArchiveRows {
 public:
  ArchiveRows(Relation source, Relation archive, KeyCheck keys = KeyCheck::kNeeded);
  ArchiveRows(const ArchiveRows&) = delete;
  ArchiveRows& operator=(const ArchiveRows&) = delete;
  ~ArchiveRows();

  // The caller puts each row of the source here.
  TupleTableSlot* slot() const { return source_slot_; }

  // Both check the row in `slot()` against the archive's constraints. AppendTo then adds it to the caller's batch.
  // Insert adds it to the transaction's pending changes, and returns its row number.
  void AppendTo(protocol::Batch& batch);
  uint64_t Insert();

  // For a dry run. If Iceberg cannot store the row in `slot()`, returns why. Writes nothing.
  std::optional<Error> FindUnstorable();

  const TableLayout& layout() const { return *layout_; }

 private:
  void Convert();
  auto Store(const auto& write);
  auto Write(const auto& write);

  Relation archive_;
  const SharedLayout layout_;
  const std::vector<AttrNumber> numbers_;
  EState* state_;
  ResultRelInfo* target_;
  TupleTableSlot* source_slot_;
  TupleTableSlot* archive_slot_;
  std::optional<protocol::Batch> scratch_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace firn
