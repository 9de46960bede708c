#include "engine/lookup/row_search.h"

#include <numeric>

#include "engine/lookup/bloom_filters.h"
#include "engine/lookup/column_reader.h"

namespace firn::engine {
namespace {

using Op = iceberg::Predicate::Op;

constexpr uint64_t kMostSearchedRows = 500'000;

struct LeafCondition {
  const iceberg::Predicate* test;
  Leaf leaf;
};

// Rows of one row group.
struct Candidates {
  size_t group;
  std::vector<RowRange> rows;
};

// Keeps the `rows` of a page whose values, by `value_at`, meet the condition. `Held` is their form in a Literal.
template <class Held>
void KeepMatches(const iceberg::Predicate& test, const auto& value_at, std::vector<uint32_t>& rows) {
  using Value = decltype(value_at(0));
  const auto value_of = [](const iceberg::Literal& literal) -> Value { return std::get<Held>(literal); };
  const Value bound = value_of(test.values.at(0));
  const auto keep = [&](const auto& matches) {
    std::erase_if(rows, [&](uint32_t row) { return !matches(value_at(row)); });
  };
  switch (test.op) {
    case Op::kLess:
      return keep([&](Value value) { return value < bound; });
    case Op::kLessOrEqual:
      return keep([&](Value value) { return value <= bound; });
    case Op::kGreater:
      return keep([&](Value value) { return value > bound; });
    case Op::kGreaterOrEqual:
      return keep([&](Value value) { return value >= bound; });
    default:
      if (test.values.size() == 1) return keep([&](Value value) { return value == bound; });
      return keep([&](Value value) { return std::ranges::binary_search(test.values, value, {}, value_of); });
  }
}

void KeepMatches(const LeafCondition& condition, const protocol::Column& page, std::vector<uint32_t>& rows) {
  const iceberg::Predicate& test = *condition.test;
  const iceberg::Kind kind = condition.leaf.type->kind;
  if (test.op == Op::kIsNull) {
    std::erase_if(rows, [&](uint32_t row) { return !page.IsNull(row); });
    return;
  }
  if (kind == iceberg::Kind::kUuid && test.values.size() == 1 && test.op == Op::kIn) {
    // The commonest key that has no order in the file, so that all its pages are searched.
    const auto wanted = Load<Int128>(std::get<std::string>(test.values[0]).data());
    std::erase_if(rows, [&](uint32_t row) { return page.At<Int128>(row) != wanted; });
  } else if (std::holds_alternative<std::string>(test.values.at(0))) {
    KeepMatches<std::string>(test, [&](size_t row) { return page.BytesAt(row); }, rows);
  } else if (kind == iceberg::Kind::kDecimal) {
    KeepMatches<Int128>(test, [&](size_t row) { return page.At<Int128>(row); }, rows);
  } else if (kind == iceberg::Kind::kBoolean) {
    KeepMatches<bool>(test, [&](size_t row) { return page.At<char>(row) != 0; }, rows);
  } else if (page.width == sizeof(int32_t)) {
    KeepMatches<int64_t>(test, [&](size_t row) { return int64_t{page.At<int32_t>(row)}; }, rows);
  } else {
    KeepMatches<int64_t>(test, [&](size_t row) { return page.At<int64_t>(row); }, rows);
  }
  std::erase_if(rows, [&](uint32_t row) { return page.IsNull(row); });
}

std::vector<size_t> GroupsThatMayMatch(PagedFile& file, const std::vector<LeafCondition>& conditions) {
  std::vector<size_t> groups;
  for (size_t group = 0; group < file.row_groups().size(); ++group) {
    if (file.row_groups()[group].size() > 0) groups.push_back(group);
  }
  std::vector<std::shared_ptr<const LeafSummary>> summaries;
  for (const LeafCondition& condition : conditions) {
    const LeafSummary& summary = *summaries.emplace_back(file.Summary(condition.leaf));
    std::erase_if(groups, [&](size_t group) { return !MayMeet(summary.groups[group].values, *condition.test); });
  }
  // If bounds leave one of many, the rows are in order, and its page index leads to the one page.
  if (groups.size() == 1 && file.row_groups().size() > 1) return groups;
  for (size_t i = 0; i < conditions.size(); ++i) {
    if (conditions[i].test->op == Op::kIn)
      KeepGroupsThatMayHave(file, conditions[i].leaf, *summaries[i], conditions[i].test->values, groups);
  }
  return groups;
}

// Calls `visit(page, rows)` for each part of `ranges` that lies in one page.
void ForEachPart(const ChunkPages& chunk, const std::vector<RowRange>& ranges, const auto& visit) {
  for (RowRange rest : ranges) {
    while (rest.size() > 0) {
      const size_t page = chunk.PageAt(rest.first);
      const uint64_t end = std::min(rest.end, chunk.pages.at(page).rows.end);
      visit(page, RowRange{std::exchange(rest.first, end), end});
    }
  }
}

void KeepPagesThatMayMatch(PagedFile& file, const LeafCondition& condition, Candidates& candidates) {
  const auto chunk = file.Pages(condition.leaf, candidates.group);
  ForEachPart(*chunk, std::exchange(candidates.rows, {}), [&](size_t page, RowRange rows) {
    if (MayMeet(chunk->pages[page].values, *condition.test)) candidates.rows.push_back(rows);
  });
}

void KeepRowsThatMatch(PagedFile& file, const LeafCondition& condition, Candidates& candidates) {
  const auto chunk = file.Pages(condition.leaf, candidates.group);
  std::vector<RowRange>& kept = candidates.rows;
  std::shared_ptr<const LeafPage> decoded;
  size_t decoded_page = SIZE_MAX;
  std::vector<uint32_t> rows;
  ForEachPart(*chunk, std::exchange(kept, {}), [&](size_t page, RowRange part) {
    if (std::exchange(decoded_page, page) != page) decoded = file.Page(condition.leaf, *chunk, page);
    const uint64_t first = chunk->pages[page].rows.first;
    rows.resize(part.size());
    std::iota(rows.begin(), rows.end(), part.first - first);
    KeepMatches(condition, decoded->values, rows);
    for (const uint32_t row : rows) {
      if (kept.empty() || kept.back().end != first + row) kept.push_back({first + row, first + row});
      ++kept.back().end;
    }
  });
}

}  // namespace

std::optional<std::vector<uint64_t>> SearchRows(PagedFile& file, const std::vector<KeyCondition>& conditions) {
  std::vector<LeafCondition> stored;
  for (const auto& [test, column] : conditions) {
    const std::optional<ColumnReader> reader = ColumnReader::For(file, *column);
    if (!reader) return std::nullopt;
    if (const std::optional<Leaf> leaf = reader->leaf()) {
      stored.push_back({test, *leaf});
      continue;
    }
    const iceberg::Literal& value = column->initial_default;
    if (!MayMeet({iceberg::IsNull(value), false, !iceberg::IsNull(value), value, value}, *test))
      return std::vector<uint64_t>();
  }
  std::vector<Candidates> all;
  uint64_t searched_rows = 0;
  for (const size_t group : GroupsThatMayMatch(file, stored)) {
    Candidates& candidates = all.emplace_back(Candidates{group, {file.row_groups()[group]}});
    for (const LeafCondition& condition : stored) KeepPagesThatMayMatch(file, condition, candidates);
    for (const RowRange rows : candidates.rows) searched_rows += rows.size();
    if (searched_rows > kMostSearchedRows) return std::nullopt;
  }
  std::vector<uint64_t> positions;
  for (Candidates& candidates : all) {
    for (const LeafCondition& condition : stored) KeepRowsThatMatch(file, condition, candidates);
    for (const RowRange rows : candidates.rows) {
      for (uint64_t position = rows.first; position < rows.end; ++position) positions.push_back(position);
    }
  }
  return positions;
}

}  // namespace firn::engine
