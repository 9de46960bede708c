#include "engine/write/file_settings.h"

#include <parquet/bloom_filter.h>

#include <algorithm>

#include "common/text.h"
#include "engine/write/parquet_writer.h"
#include "iceberg/values/table_design.h"

namespace firn::engine {
namespace {

constexpr double kIcebergsFalsePositiveRate = 0.01;
constexpr double kLeastFalsePositiveRate = 0.00001;

}  // namespace

FileSettings FileSettings::Of(const iceberg::TableMetadata& table) {
  FileSettings settings{table.Property(iceberg::kCompressionProperty, "zstd"),
                        std::max<int64_t>(table.NumberProperty(iceberg::kPageRowLimitProperty, 0), 0),
                        std::max<int64_t>(table.NumberProperty(iceberg::kPageSizeProperty, 0), 0)};
  for (const iceberg::Field& column : table.schema) {
    if (!iceberg::MayHaveBloomFilter(column.type) ||
        AsciiLower(table.Property(iceberg::BloomFilterProperty(column.name), "")) != "true")
      continue;
    const double rate = std::strtod(table.Property(iceberg::BloomFilterRateProperty(column.name), "").c_str(), nullptr);
    settings.bloom_filters[column.id] =
        rate > 0 && rate < 1 ? std::max(rate, kLeastFalsePositiveRate) : kIcebergsFalsePositiveRate;
  }
  return settings;
}

int64_t FileSettings::FilterBytes(int64_t rows) const {
  int64_t per_row_group = 0;
  for (const auto& [id, rate] : bloom_filters)
    per_row_group += parquet::BlockSplitBloomFilter::OptimalNumOfBytes(kRowGroupRows, rate);
  return static_cast<int64_t>(Int128{per_row_group} * rows / kRowGroupRows);
}

}  // namespace firn::engine
