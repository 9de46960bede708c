// The order of text under a linguistic collation, which is each function's BLOB argument.

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/functions/collator.h"
#include "engine/functions/registry.h"
#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

// The state of min with a `kSign` of -1, and of max with 1.
template <int kSign>
struct ExtremeText {
  void Add(std::string_view text, Blob collation) { Offer(text, Collator::Of(collation.bytes)); }
  void Merge(const ExtremeText& other) { Offer(other.best, *other.collator); }
  static std::optional<std::string_view> Finish(const ExtremeText& state) { return state.best; }

  void Offer(std::string_view text, const Collator& by) {
    if (collator != nullptr && kSign * by.Compare(text, best) <= 0) return;
    CheckMayAllocate(text.size());
    collator = &by;
    best = text;
  }

  const Collator* collator = nullptr;
  std::string best;
};

// Comparing is slow, so each text is sorted once, however often it occurs.
std::vector<std::optional<std::string_view>> SortTexts(const ListOf<std::string_view>& list, const Collator& collator,
                                                       bool is_descending, bool nulls_first) {
  constexpr size_t kBytesPerElement = 96;
  CheckMayAllocate(list.size * kBytesPerElement);
  boost::unordered_flat_map<std::string_view, size_t> counts;
  size_t nulls = 0;
  for (size_t i = 0; i < list.size; ++i) {
    const std::optional<std::string_view> text = list[i];
    ++(text ? counts[*text] : nulls);
  }
  std::vector<std::pair<std::string_view, size_t>> distinct(counts.begin(), counts.end());
  std::ranges::stable_sort(distinct, [&](const auto& a, const auto& b) {
    return (is_descending ? collator.Compare(b.first, a.first) : collator.Compare(a.first, b.first)) < 0;
  });
  std::vector<std::optional<std::string_view>> sorted(nulls_first ? nulls : 0);
  for (const auto& [text, count] : distinct) sorted.insert(sorted.end(), count, text);
  sorted.resize(list.size);
  return sorted;
}

}  // namespace

void AddCollations(Registry& registry) {
  registry.Add("pg_collate", [](std::string_view a, std::string_view b, Blob collation) {
    return int32_t{Collator::Of(collation.bytes).Compare(a, b)};
  });
  registry.Add("pg_collation_key", [](std::string_view text, Blob collation) {
    OwnedBlob key;
    Collator::Of(collation.bytes).MakeSortKey(text, key.bytes);
    return key;
  });
  registry.Add("pg_collated_sort",
               [](const ListOf<std::string_view>& list, Blob collation, bool is_descending, bool nulls_first) {
                 return SortTexts(list, Collator::Of(collation.bytes), is_descending, nulls_first);
               });
  registry.AddAggregate<ExtremeText<-1>, ExtremeText<-1>::Finish, std::string_view, Blob>("pg_collated_min");
  registry.AddAggregate<ExtremeText<1>, ExtremeText<1>::Finish, std::string_view, Blob>("pg_collated_max");
}

}  // namespace firn::engine
