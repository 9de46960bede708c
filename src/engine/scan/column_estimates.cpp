#include "engine/scan/column_estimates.h"

#include <algorithm>

namespace firn::engine {

std::optional<uint64_t> EstimateDistinctValues(const ScanSource& source, const iceberg::Field& column) {
  using enum iceberg::Kind;
  if (column.type.kind != kInt && column.type.kind != kLong && column.type.kind != kDate) return std::nullopt;
  int64_t lowest = INT64_MAX;
  int64_t highest = INT64_MIN;
  Int128 rows = 0;
  for (const ScanFile& file : source.files) {
    rows += file.file->record_count;
    const auto metrics = file.file->metrics.find(column.id);
    if (metrics == file.file->metrics.end()) continue;
    for (const auto& bytes : {metrics->second.lower, metrics->second.upper}) {
      const iceberg::Literal bound = bytes ? iceberg::DecodeLiteral(column.type, *bytes) : iceberg::Literal();
      if (iceberg::IsNull(bound)) continue;
      lowest = std::min(lowest, std::get<int64_t>(bound));
      highest = std::max(highest, std::get<int64_t>(bound));
    }
  }
  if (lowest > highest) return std::nullopt;
  return static_cast<uint64_t>(std::min(Int128{highest} - lowest + 1, rows));
}

}  // namespace firn::engine
