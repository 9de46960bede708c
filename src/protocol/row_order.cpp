#include "protocol/row_order.h"

#include <algorithm>
#include <numeric>

#include "common/error.h"

namespace firn::protocol {
namespace {

constexpr int kCountBits = 12;
constexpr size_t kLongestRun = (1 << kCountBits) - 1;

}  // namespace

void RowOrder::Add(size_t partition, size_t rows) {
  if (partition >> (32 - kCountBits) != 0)
    throw Error(sqlstate::kProgramLimitExceeded, "the rows span too many partitions", {},
                "Use a coarser partition_by.");
  partition_rows_.resize(std::max(partition_rows_.size(), partition + 1));
  partition_rows_[partition] += rows;
  while (rows > 0) {
    const size_t run_rows = std::min(rows, kLongestRun);
    runs_.push_back(static_cast<uint32_t>(partition << kCountBits | run_rows));
    rows -= run_rows;
  }
}

std::vector<uint64_t> RowOrder::FirstWrittenPositions() const {
  std::vector<uint64_t> firsts(partition_rows_.size());
  std::exclusive_scan(partition_rows_.begin(), partition_rows_.end(), firsts.begin(), uint64_t{0});
  return firsts;
}

uint64_t RowOrder::InputPositionOf(uint64_t written) const {
  std::vector<uint64_t> next_place = FirstWrittenPositions();
  uint64_t first = 0;
  for (const uint32_t run : runs_) {
    const uint64_t count = run & kLongestRun;
    uint64_t& place = next_place[run >> kCountBits];
    if (written >= place && written < place + count) return first + written - place;
    first += count;
    place += count;
  }
  throw InternalError("a row was never written");
}

std::vector<uint64_t> RowOrder::WrittenPositionsOf(const std::vector<uint64_t>& rows) const {
  std::vector<uint64_t> next_place = FirstWrittenPositions();
  std::vector<uint64_t> places;
  uint64_t first = 0;
  for (auto run = runs_.begin(); places.size() < rows.size(); ++run) {
    if (run == runs_.end()) throw InternalError("a row was never written");
    const uint64_t count = *run & kLongestRun;
    uint64_t& place = next_place[*run >> kCountBits];
    while (places.size() < rows.size() && rows[places.size()] < first + count)
      places.push_back(place + rows[places.size()] - first);
    first += count;
    place += count;
  }
  return places;
}

}  // namespace firn::protocol
