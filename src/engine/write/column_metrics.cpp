#include "engine/write/column_metrics.h"

#include <cmath>

#include "common/text.h"

namespace firn::engine {
namespace {

using iceberg::Kind;

// Bounds of strings are truncated to this many characters, and those of binary values to this many bytes.
constexpr size_t kBoundLength = 32;

template <class T>
bool Before(const T& a, const T& b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (a == b) return std::signbit(a) && !std::signbit(b);  // Iceberg puts -0 before 0.
  }
  return a < b;
}

std::string_view Prefix(Kind kind, std::string_view value) {
  return kind == Kind::kString ? Utf8Prefix(value, kBoundLength) : value.substr(0, kBoundLength);
}

// A short value that is no smaller than `value`, if there is one.
std::optional<std::string> ShortUpperBound(Kind kind, std::string_view value) {
  std::string bound(Prefix(kind, value));
  if (bound.size() == value.size()) return bound;
  while (!bound.empty()) {
    // In UTF-8, raising a character's last byte gives the next character unless the byte is at the top of its range.
    const auto last = static_cast<unsigned char>(bound.back());
    if (kind == Kind::kString ? last != 0x7f && last != 0xbf : last != 0xff) {
      ++bound.back();
      return bound;
    }
    while (kind == Kind::kString && (bound.back() & 0xc0) == 0x80) bound.pop_back();
    bound.pop_back();
  }
  return std::nullopt;
}

}  // namespace

void AddUuids(const protocol::Column& column, size_t first, size_t count, iceberg::UuidExtremes& extremes) {
  for (size_t row = first; row < first + count; ++row) {
    if (!column.IsNull(row)) extremes.Add(column.BytesAt(row));
  }
}

template <class Stored, class Held>
void MetricsCollector::Scan(const protocol::Column& column, size_t first, size_t count) {
  std::optional<std::pair<Stored, Stored>> bounds;
  for (size_t row = first; row < first + count; ++row) {
    if (column.IsNull(row)) {
      ++nulls_;
      continue;
    }
    Stored value;
    if constexpr (std::is_same_v<Stored, std::string_view>) {
      value = column.BytesAt(row);
    } else {
      value = column.At<Stored>(row);
    }
    if constexpr (std::is_floating_point_v<Stored>) {
      if (std::isnan(value)) {
        ++nans_;
        continue;
      }
    }
    if (!bounds) bounds = {value, value};
    if (Before(value, bounds->first)) bounds->first = value;
    if (Before(bounds->second, value)) bounds->second = value;
  }
  if (!bounds) return;
  Held lower(bounds->first);
  Held upper(bounds->second);
  if (iceberg::IsNull(lower_) || Before(lower, std::get<Held>(lower_))) lower_ = std::move(lower);
  if (iceberg::IsNull(upper_) || Before(std::get<Held>(upper_), upper)) upper_ = std::move(upper);
}

void MetricsCollector::Add(const protocol::Column& column, size_t first, size_t count) {
  values_ += static_cast<int64_t>(count);
  switch (field_->type.kind) {
    case Kind::kBoolean:
      return Scan<bool, bool>(column, first, count);
    case Kind::kInt:
    case Kind::kDate:
      return Scan<int32_t, int64_t>(column, first, count);
    case Kind::kFloat:
      return Scan<float, double>(column, first, count);
    case Kind::kDouble:
      return Scan<double, double>(column, first, count);
    case Kind::kDecimal:
      return Scan<Int128, Int128>(column, first, count);
    case Kind::kUuid:
      AddUuids(column, first, count, uuids_);
      [[fallthrough]];
    case Kind::kString:
    case Kind::kBinary:
      return Scan<std::string_view, std::string>(column, first, count);
    default:
      return Scan<int64_t, int64_t>(column, first, count);
  }
}

iceberg::ColumnMetrics MetricsCollector::Finish() const {
  const iceberg::Type& type = field_->type;
  iceberg::ColumnMetrics metrics{.values = values_, .nulls = nulls_};
  if (type.IsFloating()) metrics.nans = nans_;
  if (iceberg::IsNull(lower_) || !uuids_.AreSameInBothOrders()) return metrics;
  const std::string lower = iceberg::EncodeLiteral(type, lower_);
  const std::string upper = iceberg::EncodeLiteral(type, upper_);
  // Readers match a position delete file to its data file by the bounds of file_path, so those are never truncated.
  const bool shorten =
      (type.kind == Kind::kString || type.kind == Kind::kBinary) && field_->id != iceberg::kDeletedPathId;
  metrics.lower = shorten ? Prefix(type.kind, lower) : lower;
  metrics.upper = shorten ? ShortUpperBound(type.kind, upper) : upper;
  return metrics;
}

}  // namespace firn::engine
