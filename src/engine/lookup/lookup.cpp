#include "engine/lookup/lookup.h"

#include <format>

#include "common/text.h"
#include "engine/duck/query.h"
#include "engine/lookup/column_reader.h"
#include "engine/lookup/digests.h"
#include "engine/lookup/row_search.h"
#include "engine/scan/deleted_rows.h"
#include "engine/scan/file_selection.h"

namespace firn::engine {
namespace {

using Positions = std::vector<uint64_t>;
using Reply = protocol::LookupRequest::Reply;

constexpr size_t kRowsPerReply = 2048;
constexpr size_t kBytesPerReply = 1 << 20;

std::string ConditionSql(const std::string& column, const iceberg::Predicate& test, iceberg::Type type, Query& query) {
  using enum iceberg::Predicate::Op;
  if (test.op == kIsNull) return column + " IS NULL";
  // A value may lie beyond the column's range.
  if (type.kind == iceberg::Kind::kInt) type.kind = iceberg::Kind::kLong;
  if (type.kind == iceberg::Kind::kDecimal)
    type.precision = std::min(type.precision + 1, iceberg::kMaxDecimalPrecision);
  query.parameters.push_back({type, test.values, /*is_list=*/test.values.size() > 1});
  if (test.values.size() > 1) return std::format("{} IN (SELECT unnest(${}))", column, query.parameters.size());
  static const std::map<iceberg::Predicate::Op, const char*> symbols = {
      {kIn, "="}, {kLess, "<"}, {kLessOrEqual, "<="}, {kGreater, ">"}, {kGreaterOrEqual, ">="}};
  return std::format("{} {} ${}", column, symbols.at(test.op), query.parameters.size());
}

class Lookup {
 public:
  Lookup(Job& job, protocol::LookupRequest request, const std::function<void(const Reply&)>& send)
      : job_(job), request_(std::move(request)), send_(send) {}

  void Run() {
    // Numbering takes time for every file of the table, and most lookups for a key find no row.
    std::vector<std::string> numbered_versions = std::exchange(request_.view.numbered_versions, {});
    const iceberg::Predicate all{.operands = request_.conditions};
    const iceberg::Pruner pruner(request_.columns, all);
    int64_t skipped = 0;
    std::vector<ScanFile> files = CommittedFiles(job_.engine, request_.view, pruner, skipped);
    std::ranges::move(OwnFiles(job_.engine, request_.view, pruner), std::back_inserter(files));
    if (request_.only_file)
      std::erase_if(files, [&](const ScanFile& file) { return IdOf(file) != request_.only_file; });
    Prepare(files);
    Search(files);
    if (reply_.undigested.empty() && !files.empty()) {
      if (!numbered_versions.empty()) AssignRowNumbers(job_.engine, numbered_versions, files);
      if (!request_.only_file) ApplyDeletes(job_, request_.view, files);
      ReadRows(files);
    }
    reply_.has_more = false;
    send_(reply_);
  }

 private:
  // Rows that exist only in memory are in no place.
  static protocol::FileId IdOf(const ScanFile& file) { return file.content ? 0 : protocol::FileIdOf(file.file->path); }

  void Prepare(const std::vector<ScanFile>& files) {
    columns_ = WithOriginalDefaults(request_.columns, files);
    for (const iceberg::Predicate& test : request_.conditions) {
      const auto column = std::ranges::find(columns_, test.field, &iceberg::Field::id);
      if (column == columns_.end()) throw InternalError("a lookup lacks the column of a condition");
      conditions_.push_back({&test, &*column});
    }
    reply_.rows = protocol::Batch::For(columns_);
    const int numbers = 2 + (request_.with_number ? 1 : 0) + (request_.with_lineage ? 1 : 0);
    reply_.rows.columns.resize(columns_.size() + numbers, protocol::Column::For({iceberg::Kind::kLong}));
  }

  static bool HasPages(const ScanFile& file) { return !file.content && file.file->format == iceberg::kParquetFormat; }

  // `digested_rows` counts the rows of the files so far.
  std::optional<Positions> SearchFile(const ScanFile& file, int64_t& digested_rows) {
    if (!HasPages(file) || request_.only_file) return std::nullopt;
    digested_rows += file.file->record_count;
    if (request_.key_hash && HasRoomForDigests(job_, digested_rows)) {
      if (auto positions = SearchDigest(job_, *request_.key_hash, IdOf(file))) return positions;
      if (request_.key_hash->needs_digests) reply_.undigested.push_back(IdOf(file));
    }
    if (conditions_.empty()) return std::nullopt;
    PagedFile paged(job_.engine, *file.file);
    std::optional<Positions> positions = SearchRows(paged, conditions_);
    reply_.pages_read += paged.pages_read();
    return positions;
  }

  // Keeps the files that may have a row.
  void Search(std::vector<ScanFile>& files) {
    int64_t digested_rows = 0;
    std::erase_if(files, [&](const ScanFile& file) {
      job_.CheckCancelled();
      std::optional<Positions> positions = SearchFile(file, digested_rows);
      const bool has_none = positions && positions->empty();

      if (positions && !has_none) found_[file.file.get()] = *std::move(positions);
      return has_none;
    });
  }

  void ReadRows(const std::vector<ScanFile>& files) {
    std::vector<ScanFile> unsearched;
    for (const ScanFile& file : files) {
      const auto found = found_.find(file.file.get());
      if (found == found_.end()) {
        unsearched.push_back(file);
        continue;
      }
      Scan(std::exchange(unsearched, {}), nullptr);
      if (!ReadPages(file, found->second)) Scan({file}, &found->second);
    }
    Scan(std::move(unsearched), nullptr);
  }

  // Returns false, having done nothing, if the file's columns are not in a standard form.
  bool ReadPages(const ScanFile& file, const Positions& positions) {
    PagedFile paged(job_.engine, *file.file);
    std::vector<ColumnReader> readers;
    static const iceberg::Field lineage_field = iceberg::RowLineageField();
    for (size_t i = 0; i < columns_.size() + (request_.with_lineage ? 1 : 0); ++i) {
      auto reader = ColumnReader::For(paged, i < columns_.size() ? columns_[i] : lineage_field);
      if (!reader) return false;
      readers.push_back(*std::move(reader));
    }
    const protocol::FileId id = IdOf(file);
    for (const uint64_t position : positions) {
      if (file.deleted && file.deleted->Contains(position)) continue;
      for (size_t i = 0; i < columns_.size(); ++i) readers[i].Read(position, reply_.rows.columns[i]);
      protocol::Column lineage = protocol::Column::For(lineage_field.type);
      if (request_.with_lineage) readers.back().Read(position, lineage);
      EndRow(file, {id, static_cast<int64_t>(position)}, lineage, 0);
    }
    reply_.pages_read += paged.pages_read();
    return true;
  }

  // Has DuckDB read the rows at these positions of one file, or else those that meet the conditions.
  void Scan(std::vector<ScanFile> files, const Positions* positions) {
    if (files.empty()) return;
    Query query{.sources = {{WithNumberedNames(columns_), files}}};
    std::vector<std::string> tests = {"TRUE"};
    for (const auto& [test, column] : conditions_)
      tests.push_back(ConditionSql(std::format("c{}", column - columns_.data()), *test, column->type, query));
    if (positions != nullptr) {
      iceberg::Predicate among{iceberg::Predicate::Op::kIn};
      for (const uint64_t position : *positions) among.values.emplace_back(static_cast<int64_t>(position));
      tests.push_back(ConditionSql("file_row_number", among, {iceberg::Kind::kLong}, query));
    }
    // A list is joined, which may change the order of the rows.
    const bool sorts = std::ranges::any_of(query.parameters, &protocol::Parameter::is_list);
    query.sql = std::format("SELECT {}, file_row_number, firn_lineage", protocol::kFileIndexSql);
    for (size_t i = 0; i < columns_.size(); ++i) query.sql += std::format(", c{}", i);
    query.sql += std::format(" FROM {}('0') WHERE {}{}", protocol::kScanFunction, Join(tests, " AND "),
                             sorts ? " ORDER BY 1, 2" : "");
    std::vector<protocol::FileId> ids;
    std::ranges::transform(files, std::back_inserter(ids), IdOf);
    RunQuery(job_, std::move(query), [&](const protocol::Batch& rows) {
      for (size_t row = 0; row < rows.rows; ++row) {
        for (size_t i = 0; i < columns_.size(); ++i) reply_.rows.columns[i].AppendRows(rows.columns[i + 3], row, 1);
        const auto file = rows.columns[0].At<size_t>(row);
        EndRow(files.at(file), {ids[file], rows.columns[1].At<int64_t>(row)}, rows.columns[2], row);
      }
    });
  }

  // Adds what follows the row's values. `lineage` has at `index` what the file stores of that.
  void EndRow(const ScanFile& file, protocol::Place place, const protocol::Column& lineage, size_t index) {
    const auto [id, position] = place;
    protocol::Batch& rows = reply_.rows;
    protocol::Column* next = &rows.columns[columns_.size()];
    if (request_.with_number) (next++)->Append<uint64_t>(file.Rows().first + position);
    if (request_.with_lineage && lineage.IsNull(index) && file.file->first_row_id) {
      (next++)->Append<int64_t>(*file.file->first_row_id + position);
    } else if (request_.with_lineage) {
      (next++)->AppendRows(lineage, index, 1);
    }
    (next++)->Append(id);
    next->Append(position);

    if (++rows.rows < kRowsPerReply && rows.ByteSize() < kBytesPerReply) return;
    job_.CheckCancelled();
    reply_.has_more = true;
    send_(reply_);
    rows.Truncate(0);
  }

  Job& job_;
  protocol::LookupRequest request_;
  const std::function<void(const Reply&)>& send_;
  iceberg::Schema columns_;
  std::vector<KeyCondition> conditions_;
  std::map<const iceberg::DataFile*, Positions> found_;  // For the files that could be searched.
  Reply reply_;
};

}  // namespace

void LookUp(Job& job, protocol::LookupRequest request, const std::function<void(const Reply&)>& send) {
  Lookup(job, std::move(request), send).Run();
}

std::vector<iceberg::ValueRange> BoundsOf(Job& job, const protocol::BoundsRequest& request) {
  iceberg::MetadataStore& store = job.engine.metadata;
  std::vector<iceberg::ValueRange> all(request.columns.size(), {false, false, false});
  const auto manifests = store.Manifests(*store.State(request.metadata_location));
  for (const iceberg::ManifestFile& manifest : *manifests) {
    if (manifest.holds_deletes || !manifest.HasLiveFiles()) continue;
    for (size_t i = 0; i < all.size(); ++i)
      all[i].Add(store.ValueRangeOf(manifest, request.columns[i], /*may_read=*/true));
  }
  return all;
}

}  // namespace firn::engine
