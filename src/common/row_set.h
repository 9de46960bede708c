#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <vector>

#include "common/fields.h"

namespace firn {

// The row numbers in [first, end).
struct RowRange {
  uint64_t first = 0;
  uint64_t end = 0;

  bool Contains(uint64_t row) const { return row >= first && row < end; }
  uint64_t size() const { return end - first; }
  FIRN_FIELDS(first, end)
};

// A set of positions in one file, at a bit for each of the file's rows.
class PositionSet {
 public:
  void Add(uint64_t position);
  void Add(const PositionSet& other);
  bool Contains(uint64_t position) const {
    return position / 64 < words_.size() && (words_[position / 64] >> (position % 64) & 1) != 0;
  }
  uint64_t Count() const;
  bool empty() const { return words_.empty(); }
  size_t ByteSize() const { return words_.size() * sizeof(uint64_t); }

  // Calls `visit(position)` in ascending order.
  void ForEach(const auto& visit) const {
    for (size_t i = 0; i < words_.size(); ++i) {
      for (uint64_t word = words_[i]; word != 0; word &= word - 1) visit(i * 64 + std::countr_zero(word));
    }
  }

 private:
  std::vector<uint64_t> words_;
};

// A sparse set of row numbers. A range costs the same whatever its length.
// It is not CRoaring because the extension links no library but libc.
class RowSet {
 public:
  void Add(uint64_t row);
  void Add(RowRange range);
  void Add(const RowSet& other);

  bool empty() const { return blocks_.empty() && ranges_.empty(); }
  bool Contains(uint64_t row) const;
  bool Intersects(RowRange range) const;
  // Whether Add(RowRange) calls have covered all of `range`. Rows that were added one by one do not count, so false
  // does not prove that a row is missing.
  bool CoversByRanges(RowRange range) const;
  // The members inside `range`, counted from its start.
  PositionSet Within(RowRange range) const;

 private:
  static constexpr uint64_t kBlockRows = 1024;
  using Block = std::array<uint64_t, kBlockRows / 64>;

  // Calls `visit(row)` for each row in `range` that was added by itself. Stops and returns false as soon as `visit`
  // does.
  bool VisitSingles(RowRange range, const auto& visit) const;

  std::map<uint64_t, Block> blocks_;     // Rows added one by one, keyed by row / kBlockRows.
  std::map<uint64_t, uint64_t> ranges_;  // Maps `end` to `first`. Ranges that overlap or adjoin are merged.

 public:
  FIRN_FIELDS(blocks_, ranges_)
};

}  // namespace firn
