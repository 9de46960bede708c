#include "engine/duck/batch_sorter.h"

#include <algorithm>

#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

using protocol::Batch;

constexpr size_t kPageBytes = 128 << 10;

constexpr auto kHasLaterKey = [](const auto& left, const auto& right) { return left->key() > right->key(); };

bool IsFull(const Batch& page, size_t max_rows) { return page.rows == max_rows || page.ByteSize() >= kPageBytes; }

}  // namespace

void BatchSorter::Add(Batch batch) {
  memory_bytes_ += batch.ByteSize() + batch.rows * sizeof(Row);
  held_.push_back(std::move(batch));
  if (memory_bytes_ > budget_bytes_) SpillHeldRows();
}

bool BatchSorter::PrepareOutput() {
  if (runs_.empty() && cursors_.empty()) {
    SortHeldRows();
    return false;
  }
  if (!held_.empty()) SpillHeldRows();
  if (cursors_.empty()) StartMerge();
  if (runs_.empty()) return false;  // The cursors have all rows.
  Append(merged_, NextMerged(SIZE_MAX));
  if (cursors_.empty()) runs_.push_back(std::exchange(merged_, {}));
  return true;
}

Batch BatchSorter::Next(size_t max_rows) {
  if (!sorted_.empty()) return NextHeld(max_rows);
  if (!cursors_.empty()) return NextMerged(max_rows);
  held_.clear();
  memory_bytes_ = 0;
  return {};
}

void BatchSorter::SortHeldRows() {
  for (const Batch& batch : held_) {
    for (size_t row = 0; row < batch.rows; ++row) sorted_.push_back({batch.columns[0].BytesAt(row), &batch, row});
  }
  std::ranges::sort(sorted_, std::greater(), &Row::key);
}

void BatchSorter::SpillHeldRows() {
  SortHeldRows();
  Run& run = runs_.emplace_back();
  while (!sorted_.empty()) Append(run, NextHeld(SIZE_MAX));
  sorted_.shrink_to_fit();
  held_.clear();
  memory_bytes_ = 0;
}

void BatchSorter::Append(Run& run, const Batch& page) {
  CheckMayAllocate(page.ByteSize());
  run.pages.push_back(file_.Put(page));
  run.largest_page_bytes = std::max(run.largest_page_bytes, page.ByteSize());
}

void BatchSorter::StartMerge() {
  memory_bytes_ = 0;
  while (!runs_.empty() && (cursors_.size() < 2 || memory_bytes_ + runs_.front().largest_page_bytes <= budget_bytes_)) {
    memory_bytes_ += runs_.front().largest_page_bytes;
    cursors_.push_back(std::make_unique<Cursor>(std::move(runs_.front())));
    runs_.pop_front();
    Advance(*cursors_.back());
  }
  std::ranges::make_heap(cursors_, kHasLaterKey);
}

bool BatchSorter::Advance(Cursor& cursor) {
  ++cursor.row;
  if (cursor.row < cursor.page.rows) return true;
  if (cursor.run.pages.empty()) return false;
  const SpillFile::Extent extent = cursor.run.pages.front();
  cursor.run.pages.pop_front();
  cursor.page = {};
  CheckMayAllocate(extent.bytes, /*copies=*/3);  // As read, as decoded, and in the output.
  cursor.page = file_.Read(extent);
  cursor.row = 0;
  file_.Free(extent);
  return true;
}

Batch BatchSorter::NextHeld(size_t max_rows) {
  Batch page = held_.front().EmptyCopy();
  while (!sorted_.empty() && !IsFull(page, max_rows)) {
    page.AppendRows(*sorted_.back().batch, sorted_.back().index, 1);
    sorted_.pop_back();
  }
  return page;
}

Batch BatchSorter::NextMerged(size_t max_rows) {
  Batch page = cursors_.front()->page.EmptyCopy();
  while (!cursors_.empty() && !IsFull(page, max_rows)) {
    std::ranges::pop_heap(cursors_, kHasLaterKey);
    Cursor& least = *cursors_.back();
    page.AppendRows(least.page, least.row, 1);
    if (Advance(least)) {
      std::ranges::push_heap(cursors_, kHasLaterKey);
    } else {
      cursors_.pop_back();
    }
  }
  return page;
}

}  // namespace firn::engine
