#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "postgres/pg/temporary_file.h"
#include "postgres/tiering/archive_rows.h"
#include "postgres/tiering/heap_scan.h"
#include "protocol/row_order.h"

namespace firn {

// Copies a heap table into the archive, in this transaction, while others go on writing to the heap table. Their
// changes must reach the copy too, the last of them under the swap's locks, where a full scan would take too long.
//
// So it keeps the snapshot of the first copy registered. While that lives, every copied row keeps its TID, and no page
// that has changed since can become all-visible. Catching up therefore reads only the pages that are not all-visible,
// which are few after MarkPagesVisible, and compares their TIDs under the first snapshot and the latest.
class HeapCopy {
 public:
  // How the caller gives way to others during the copy.
  struct Pauses {
    std::function<void()> meanwhile;                             // Called now and then.
    std::function<void(const std::function<void()>&)> run_long;  // Runs a step that cannot call `meanwhile`.
  };

  // Copies the rows. The caller holds ShareUpdateExclusiveLock on `heap`.
  HeapCopy(Oid heap, Oid archive, KeyCheck keys, const Pauses& pauses);

  // Applies what has been committed since. Returns the number of changes.
  int64_t CatchUp();

  int64_t rows() const { return rows_; }
  int64_t file_bytes() const { return file_bytes_; }

 private:
  using Tid = std::pair<BlockNumber, OffsetNumber>;

  void CopyAll(const Pauses& pauses);
  void Sort(const std::string& metadata_location, const std::vector<iceberg::DataFile>& staged);
  void AddFiles(std::vector<iceberg::DataFile> files);
  // From ascending indexes in scan order to positions in the first copy's files.
  std::vector<uint64_t> PositionsOf(std::vector<uint64_t> rows) const;
  // Inserts the page's new rows into the archive, and lists its deleted rows: in `gone_first` those of the first copy,
  // by their index in scan order, and in `gone_later` those that CatchUp inserted, by their row number in the archive.
  void ComparePage(BlockNumber page, std::vector<uint64_t>& gone_first, std::vector<uint64_t>& gone_later);

  const OpenRelation heap_;
  const OpenRelation archive_;
  ArchiveRows writer_;
  const LatestSnapshot first_;
  std::optional<LatestSnapshot> latest_;

  std::vector<uint64_t> rows_before_page_;  // For each page, how many rows the first copy had read before it.
  protocol::RowOrder order_;                // From an index in scan order to a position in the first copy's files.
  std::optional<TemporaryFile> sorted_;  // Instead of `order_` after a sort, which scatters them: 8 bytes for each row.
  uint64_t first_number_ = 0;            // The archive's row number for the first of those positions.
  std::set<Tid> removed_;                // Rows of the first copy that have since been deleted from the archive.
  std::map<Tid, uint64_t> added_;        // Rows that CatchUp inserted, with their row numbers in the archive.

  int64_t rows_ = 0;
  int64_t file_bytes_ = 0;
};

}  // namespace firn
