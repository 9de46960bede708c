#include "common/row_set.h"

#include <algorithm>

namespace firn {

void PositionSet::Add(uint64_t position) {
  if (position / 64 >= words_.size()) words_.resize(position / 64 + 1);
  words_[position / 64] |= uint64_t{1} << (position % 64);
}

void PositionSet::Add(const PositionSet& other) {
  words_.resize(std::max(words_.size(), other.words_.size()));
  for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
}

uint64_t PositionSet::Count() const {
  uint64_t count = 0;
  for (const uint64_t word : words_) count += std::popcount(word);
  return count;
}

void RowSet::Add(uint64_t row) { blocks_[row / kBlockRows][row % kBlockRows / 64] |= uint64_t{1} << (row % 64); }

void RowSet::Add(RowRange range) {
  if (range.first >= range.end) return;
  auto next = ranges_.lower_bound(range.first);
  while (next != ranges_.end() && next->second <= range.end) {
    range = {std::min(range.first, next->second), std::max(range.end, next->first)};
    next = ranges_.erase(next);
  }
  ranges_.emplace_hint(next, range.end, range.first);
}

void RowSet::Add(const RowSet& other) {
  for (const auto& [key, block] : other.blocks_) {
    Block& ours = blocks_[key];
    for (size_t i = 0; i < block.size(); ++i) ours[i] |= block[i];
  }
  for (const auto& [end, first] : other.ranges_) Add(RowRange{first, end});
}

bool RowSet::Contains(uint64_t row) const {
  const auto block = blocks_.find(row / kBlockRows);
  if (block != blocks_.end() && (block->second[row % kBlockRows / 64] >> (row % 64) & 1) != 0) return true;
  return CoversByRanges({row, row + 1});
}

bool RowSet::CoversByRanges(RowRange range) const {
  const auto found = ranges_.lower_bound(range.end);
  return found != ranges_.end() && found->second <= range.first;
}

bool RowSet::VisitSingles(RowRange range, const auto& visit) const {
  for (auto block = blocks_.lower_bound(range.first / kBlockRows);
       block != blocks_.end() && block->first * kBlockRows < range.end; ++block) {
    for (size_t i = 0; i < block->second.size(); ++i) {
      for (uint64_t word = block->second[i]; word != 0; word &= word - 1) {
        const uint64_t row = block->first * kBlockRows + i * 64 + std::countr_zero(word);
        if (range.Contains(row) && !visit(row)) return false;
      }
    }
  }
  return true;
}

bool RowSet::Intersects(RowRange range) const {
  const auto found = ranges_.upper_bound(range.first);
  if (found != ranges_.end() && found->second < range.end) return true;
  return !VisitSingles(range, [](uint64_t) { return false; });
}

PositionSet RowSet::Within(RowRange range) const {
  PositionSet positions;
  for (auto it = ranges_.upper_bound(range.first); it != ranges_.end() && it->second < range.end; ++it) {
    const uint64_t end = std::min(it->first, range.end);
    for (uint64_t row = std::max(it->second, range.first); row < end; ++row) positions.Add(row - range.first);
  }
  VisitSingles(range, [&](uint64_t row) {
    positions.Add(row - range.first);
    return true;
  });
  return positions;
}

}  // namespace firn
