// What percentile_cont, percentile_disc and mode make of a group's values, which come as a list with no NULL.

#include <algorithm>
#include <cmath>

#include <duckdb/function/create_sort_key.hpp>
#include "engine/functions/registry.h"
#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

// NaN is the largest float.
bool Precedes(auto a, auto b) {
  if constexpr (std::is_floating_point_v<decltype(a)>) return a < b || (std::isnan(b) && !std::isnan(a));
  return a < b;
}

// Finds the values at some places of a list's order, which is quicker than to sort it.
template <class T>
class Ranking {
 public:
  Ranking(const ListOf<T>& list, bool is_descending) : is_descending_(is_descending) {
    CheckMayAllocate(list.size * sizeof(T));
    values_.reserve(list.size);
    for (size_t i = 0; i < list.size; ++i) values_.push_back(list.elements.At(list.first + i));
  }

  // From 0.
  T At(size_t place) {
    const auto wanted = values_.begin() + (is_descending_ ? values_.size() - 1 - place : place);
    std::ranges::nth_element(values_, wanted, [](T a, T b) { return Precedes(a, b); });
    return *wanted;
  }

 private:
  bool is_descending_;
  std::vector<T> values_;
};

double Interpolate(const ListOf<double>& list, double fraction, bool is_descending) {
  const double place = fraction * static_cast<double>(list.size - 1);
  const double whole = std::floor(place);
  Ranking ranking(list, is_descending);
  const double low = ranking.At(static_cast<size_t>(whole));
  return place == whole ? low : low + (place - whole) * (ranking.At(static_cast<size_t>(whole) + 1) - low);
}

// From 1.
int64_t DiscretePlace(double fraction, int64_t count) {
  return std::max<int64_t>(std::llround(std::ceil(fraction * static_cast<double>(count))), 1);
}

// From 1, the place in a sorted list of the first value that is as frequent as any.
int64_t PlaceOfMode(const duckdb::Vector& keys, duckdb::list_entry_t list) {
  const Reader<Blob> reader(keys);
  size_t best = 0;
  size_t best_count = 0;
  for (size_t first = 0, end = 1; first < list.length; ++end) {
    if (end < list.length && reader.At(list.offset + end).bytes == reader.At(list.offset + first).bytes) continue;
    if (end - first > best_count) std::tie(best, best_count) = std::pair(first, end - first);
    first = end;
  }
  return static_cast<int64_t>(best) + 1;
}

// It takes a list of any type, whose values it compares by their sort keys.
duckdb::ScalarFunction ModePlace() {
  const auto run = [](duckdb::DataChunk& input, duckdb::ExpressionState&, duckdb::Vector& result) {
    const Reader<duckdb::list_entry_t> lists(input.data[0]);
    const duckdb::idx_t count = duckdb::ListVector::GetListSize(input.data[0]);
    duckdb::Vector keys(duckdb::LogicalType::BLOB, std::max<duckdb::idx_t>(count, 1));
    if (count > 0) {
      duckdb::CreateSortKeyHelpers::CreateSortKey(duckdb::ListVector::GetChild(input.data[0]), count,
                                                  {duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST},
                                                  keys);
    }
    for (duckdb::idx_t row = 0; row < input.size(); ++row)
      Put(result, row, lists.Has(row) ? std::optional(PlaceOfMode(keys, lists.At(row))) : std::nullopt);
  };
  return {{duckdb::LogicalTypeId::ANY}, duckdb::LogicalTypeId::BIGINT, run};
}

template <class T>
void AddDiscrete(Registry& registry) {
  registry.Add("pg_percentile_disc", [](const ListOf<T>& list, double fraction, bool is_descending) {
    return Ranking(list, is_descending).At(DiscretePlace(fraction, static_cast<int64_t>(list.size)) - 1);
  });
}

}  // namespace

void AddStatistics(Registry& registry) {
  registry.Add("pg_percentile_cont", [](const ListOf<double>& list, double fraction, bool is_descending) {
    return Interpolate(list, fraction, is_descending);
  });
  AddDiscrete<int32_t>(registry);
  AddDiscrete<int64_t>(registry);
  AddDiscrete<double>(registry);
  registry.Add("pg_percentile_place", [](double fraction, int64_t count) { return DiscretePlace(fraction, count); });
  registry.Add("pg_mode_place", ModePlace());
}

}  // namespace firn::engine
