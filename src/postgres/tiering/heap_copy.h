#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "postgres/tiering/archive_rows.h"
#include "postgres/tiering/heap_scan.h"
#include "protocol/row_order.h"

namespace firn {

// A copy of a heap table among this transaction's rows of the archive, made and kept up to date while others write.
//
// While its first snapshot lives, every row that it has copied keeps its TID, and no page that has changed can become
// all-visible. So catching up reads only the pages that the visibility map does not vouch for, which are few after
// MarkPagesVisible.
class HeapCopy {
 public:
  // Copies the rows, and calls `meanwhile` now and then. The caller holds the lock that VACUUM takes.
  HeapCopy(Oid heap, Oid archive, const std::function<void()>& meanwhile);

  // Applies what has been committed since. Returns the number of changes.
  int64_t CatchUp();

  int64_t rows() const { return rows_; }
  int64_t file_bytes() const { return file_bytes_; }

 private:
  using Tid = std::pair<BlockNumber, OffsetNumber>;

  void CopyAll(const std::function<void()>& meanwhile);
  // Adds the rows that have gone: those of the first copy by their count, and later ones by their number.
  void ComparePage(BlockNumber page, std::vector<uint64_t>& gone_first, std::vector<uint64_t>& gone_later);

  const OpenRelation heap_;
  const OpenRelation archive_;
  ArchiveRows writer_;
  const LatestSnapshot first_;
  std::optional<LatestSnapshot> latest_;

  std::vector<uint64_t> rows_before_page_;  // In the first copy.
  protocol::RowOrder order_;
  uint64_t first_number_ = 0;
  std::set<Tid> removed_;
  std::map<Tid, uint64_t> added_;  // To row numbers.

  int64_t rows_ = 0;
  int64_t file_bytes_ = 0;
};

}  // namespace firn
