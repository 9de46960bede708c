#pragma once

#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/write/spill_file.h"

namespace firn::engine {

// An external merge sort of rows by the bytes of their first column. It stays within its budget for any number of rows
// of any width, as long as two rows fit. For one thread. Throws Error.
class BatchSorter {
 public:
  BatchSorter(std::shared_ptr<SpillQuota> quota, size_t budget_bytes)
      : file_(std::move(quota)), budget_bytes_(budget_bytes) {}

  void Add(protocol::Batch batch);
  // Call it after the last Add, until it returns false. Each call does a bounded amount of work.
  bool PrepareOutput();
  // The next rows in order: at most `max_rows`, and about a page of bytes. None at the end.
  protocol::Batch Next(size_t max_rows);

  size_t memory_bytes() const { return memory_bytes_; }

 private:
  struct Row {
    std::string_view key;
    const protocol::Batch* batch;
    size_t index;
  };

  // Sorted rows on disk.
  struct Run {
    std::deque<SpillFile::Extent> pages;
    size_t largest_page_bytes = 0;
  };

  // A run that is being merged.
  struct Cursor {
    std::string_view key() const { return page.columns[0].BytesAt(row); }

    Run run;
    protocol::Batch page;
    size_t row = 0;
  };

  void SortHeldRows();
  void SpillHeldRows();
  void Append(Run& run, const protocol::Batch& page);
  // Opens cursors on as many of the first runs as fit the budget.
  void StartMerge();
  // Moves a cursor on. Returns false at the end of its run.
  bool Advance(Cursor& cursor);
  protocol::Batch NextHeld(size_t max_rows);
  protocol::Batch NextMerged(size_t max_rows);

  SpillFile file_;
  const size_t budget_bytes_;
  size_t memory_bytes_ = 0;

  std::vector<protocol::Batch> held_;
  std::vector<Row> sorted_;  // The rows of `held_` that are still to come, last first.

  std::deque<Run> runs_;
  std::vector<std::unique_ptr<Cursor>> cursors_;  // A heap, with the least key on top.
  Run merged_;                                    // The output so far of a merge that is not the last.
};

}  // namespace firn::engine
