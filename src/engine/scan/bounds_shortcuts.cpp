#include "engine/scan/bounds_shortcuts.h"

#include <algorithm>

#include "iceberg/file_io.h"

namespace firn::engine {
namespace {

using protocol::Summary;

// What a manifest says of a column whose values are integers, as dates, times and decimals are too.
struct IntegerColumn {
  IntegerColumn(const ScanFile& file, const protocol::TableScan& scan, iceberg::FieldId id) {
    const auto metrics = file.file->metrics.find(id);
    if (metrics == file.file->metrics.end()) return;
    const iceberg::Type& type = iceberg::FindField(scan.columns, id)->type;
    const auto decode = [&](const std::optional<std::string>& bytes) -> std::optional<Int128> {
      const iceberg::Literal bound = bytes ? iceberg::DecodeLiteral(type, *bytes) : iceberg::Literal();
      if (const auto* narrow = std::get_if<int64_t>(&bound)) return *narrow;
      return std::holds_alternative<Int128>(bound) ? std::optional(std::get<Int128>(bound)) : std::nullopt;
    };
    nulls = metrics->second.nulls;
    lower = decode(metrics->second.lower);
    upper = decode(metrics->second.upper);
  }

  std::optional<int64_t> nulls;
  std::optional<Int128> lower;
  std::optional<Int128> upper;
};

protocol::Parameter Extreme(const std::vector<ScanFile>& files, const protocol::TableScan& scan, Summary summary) {
  const bool is_min = summary.kind == Summary::Kind::kMin;
  std::optional<Int128> best;
  for (const ScanFile& file : files) {
    const IntegerColumn column(file, scan, summary.field);
    const std::optional<Int128> bound = is_min ? column.lower : column.upper;
    if (bound && (!best || (*bound < *best) == is_min)) best = bound;
  }
  const iceberg::Type& type = iceberg::FindField(scan.columns, summary.field)->type;
  if (!best) return {type, {iceberg::Literal()}};
  return {type, {type.kind == iceberg::Kind::kDecimal ? iceberg::Literal(*best) : static_cast<int64_t>(*best)}};
}

}  // namespace

bool HasSummaries(const ScanFile& file, const protocol::TableScan& scan) {
  return std::ranges::all_of(scan.summaries, [&](const Summary& summary) {
    if (summary.kind == Summary::Kind::kRows) return true;
    const IntegerColumn column(file, scan, summary.field);
    if (file.deleted || !column.nulls) return false;
    if (summary.kind == Summary::Kind::kValues || column.nulls == file.file->record_count) return true;
    // The specification lets bounds lie beyond the values. Ours do not.
    return column.lower && column.upper && iceberg::FileTag::Of(file.file->path);
  });
}

std::vector<protocol::Parameter> Summarize(const std::vector<ScanFile>& files, const protocol::TableScan& scan) {
  std::vector<protocol::Parameter> values;
  for (const Summary& summary : scan.summaries) {
    if (summary.kind == Summary::Kind::kMin || summary.kind == Summary::Kind::kMax) {
      values.push_back(Extreme(files, scan, summary));
      continue;
    }
    int64_t count = 0;
    for (const ScanFile& file : files) {
      count += file.LiveRows();
      if (summary.kind == Summary::Kind::kValues) count -= IntegerColumn(file, scan, summary.field).nulls.value();
    }
    values.push_back({{iceberg::Kind::kLong}, {count}});
  }
  return values;
}

int64_t KeepFilesWithFirstRows(std::vector<ScanFile>& files, const protocol::TableScan& scan) {
  const protocol::FirstRows& wanted = scan.first_rows.value();
  // Bounds are negated for a descending order, so that the least always comes first.
  struct Candidate {
    std::optional<Int128> best;   // None if it may have a row that precedes any value.
    std::optional<Int128> worst;  // None if no row is known to match.
    int64_t sure_rows = 0;        // At least so many match, and are no worse than that.
    ScanFile file;
  };
  std::vector<Candidate> candidates;
  for (ScanFile& file : files) {
    const IntegerColumn column(file, scan, wanted.field);
    Candidate candidate;
    if (column.lower && column.upper && column.nulls) {
      if (!wanted.nulls_first || column.nulls == 0)
        candidate.best = wanted.is_descending ? -*column.upper : *column.lower;
      if (file.all_rows_match) candidate.worst = wanted.is_descending ? -*column.lower : *column.upper;
      candidate.sure_rows = std::max<int64_t>(file.LiveRows() - *column.nulls, 0);
    }
    candidate.file = std::move(file);
    candidates.push_back(std::move(candidate));
  }

  std::ranges::stable_sort(candidates, {}, &Candidate::worst);
  std::optional<Int128> last_needed;
  int64_t rows = 0;
  for (const Candidate& candidate : candidates) {
    if (!candidate.worst || last_needed) continue;
    rows += candidate.sure_rows;
    if (rows >= wanted.count) last_needed = candidate.worst;
  }

  std::ranges::stable_sort(candidates, {}, &Candidate::best);
  files.clear();
  for (Candidate& candidate : candidates) {
    if (!last_needed || candidate.best <= last_needed) files.push_back(std::move(candidate.file));
  }
  return std::ssize(candidates) - std::ssize(files);
}

}  // namespace firn::engine
