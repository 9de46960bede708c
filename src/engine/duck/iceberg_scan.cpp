#include "engine/duck/iceberg_scan.h"

#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>
#include <duckdb/common/multi_file/multi_file_reader.hpp>
#include <duckdb/common/multi_file/multi_file_states.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>

#include "common/text.h"
#include "common/url.h"
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"
#include "engine/duck/name_mapping.h"
#include "engine/duck/nested_mapping.h"
#include "engine/duck/store_file_system.h"
#include "engine/scan/column_estimates.h"
#include "engine/scan/read_ahead.h"
#include "protocol/messages.h"

namespace firn::engine {
namespace {

using duckdb::ClientContext;
using duckdb::idx_t;
using duckdb::LogicalType;
using duckdb::MultiFileColumnDefinition;
using duckdb::Value;

constexpr char kSourcesKey[] = "pg_firn_sources";

struct Sources : duckdb::ClientContextState {
  Sources(DataFiles& data_files, std::shared_ptr<const std::vector<ScanSource>> all)
      : files(data_files), sources(std::move(all)) {
    for (const ScanSource& source : *sources) read_aheads.push_back(std::make_shared<ReadAhead>(files, source));
  }
  ~Sources() override {
    for (const auto& read_ahead : read_aheads) read_ahead->Stop();
  }

  DataFiles& files;
  const std::shared_ptr<const std::vector<ScanSource>> sources;
  std::vector<std::shared_ptr<ReadAhead>> read_aheads;
};

// Extra columns of the scan that are constant within a file. They get negative field ids, which no file stores, so
// their values always come from ValueOfAbsent.
struct FileConstant {
  const char* name;
  std::optional<int64_t> (*value)(const ScanFile& file, int64_t index);
};

constexpr std::array<FileConstant, 4> kFileConstants = {{
    {protocol::kFileIndexSql, [](const ScanFile&, int64_t index) { return std::optional(index); }},
    {"firn_first_row", [](const ScanFile& file, int64_t) { return std::optional<int64_t>(file.first_row); }},
    {"firn_first_lineage", [](const ScanFile& file, int64_t) { return file.file->first_row_id; }},
    {"firn_sequence", [](const ScanFile& file, int64_t) { return file.file->sequence; }},
}};

iceberg::Schema AllColumns(const ScanSource& source) {
  iceberg::Schema columns = source.columns;
  const iceberg::Type number{iceberg::Kind::kLong};
  for (const FileConstant& constant : kFileConstants) {
    columns.push_back({-static_cast<iceberg::FieldId>(columns.size()) - 1, constant.name, number});
  }
  columns.push_back({iceberg::kRowLineageId, "firn_lineage", number});
  columns.push_back({iceberg::kLastUpdatedSequenceId, "firn_updated", number});
  return columns;
}

MultiFileColumnDefinition Define(const iceberg::Field& field) {
  MultiFileColumnDefinition column(field.name, ToDuckType(field.type));
  column.identifier = Value::INTEGER(field.id);
  return column;
}

// Keeps the positions of one file that are in `wanted` and not deleted.
class RowFilter : public duckdb::DeleteFilter {
 public:
  RowFilter(std::shared_ptr<const PositionSet> deleted, RowRange wanted)
      : deleted_(std::move(deleted)), wanted_(wanted) {}

  idx_t Filter(duckdb::row_t start_row, idx_t count, duckdb::SelectionVector& kept) override {
    const auto start = static_cast<uint64_t>(start_row);
    const uint64_t end = std::min(start + count, wanted_.end);
    kept.Initialize(STANDARD_VECTOR_SIZE);
    duckdb::sel_t* out = kept.data();
    idx_t kept_count = 0;
    for (uint64_t position = std::max(start, wanted_.first); position < end; ++position) {
      out[kept_count] = static_cast<duckdb::sel_t>(position - start);
      kept_count += deleted_->Contains(position) ? 0 : 1;
    }
    return kept_count;
  }

 private:
  std::shared_ptr<const PositionSet> deleted_;
  RowRange wanted_;
};

class FileList : public duckdb::SimpleMultiFileList {
 public:
  FileList(std::vector<RegisteredFile> files, idx_t rows)
      : SimpleMultiFileList(InfosOf(files)), files_(std::move(files)), rows_(rows) {}

  // Never SINGLE_FILE: DuckDB would scan a single file that it has not yet opened on one thread only.
  duckdb::FileExpandResult GetExpandResult() const override {
    return files_.empty() ? duckdb::FileExpandResult::NO_FILES : duckdb::FileExpandResult::MULTIPLE_FILES;
  }
  duckdb::unique_ptr<duckdb::NodeStatistics> GetCardinality(ClientContext& /*context*/) const override {
    return duckdb::make_uniq<duckdb::NodeStatistics>(rows_);
  }

 private:
  static duckdb::vector<duckdb::OpenFileInfo> InfosOf(const std::vector<RegisteredFile>& files) {
    duckdb::vector<duckdb::OpenFileInfo> infos;
    for (const RegisteredFile& file : files) infos.push_back(file.info());
    return infos;
  }

  std::vector<RegisteredFile> files_;
  idx_t rows_;
};

class IcebergReader : public duckdb::MultiFileReader {
 public:
  using MultiFileReader::CreateFileList;
  duckdb::shared_ptr<duckdb::MultiFileList> CreateFileList(ClientContext& context,
                                                           duckdb::vector<duckdb::OpenFileInfo> arguments,
                                                           const duckdb::FileGlobInput& /*glob*/) override {
    const auto all = context.registered_state->Get<Sources>(kSourcesKey);
    const size_t number = std::stoul(arguments[0].path);
    source_ = &all->sources->at(number);
    data_files_ = &all->files;
    std::vector<RegisteredFile> files;
    idx_t rows = 0;
    for (const ScanFile& file : source_->files) {
      if (file.file->format != iceberg::kParquetFormat) {
        ThrowThroughDuck({sqlstate::kFeatureNotSupported,
                          "file " + Quoted(file.file->path) + " has the unsupported format " + file.file->format});
      }
      const size_t index = files.size();
      files.emplace_back(file, index, [read_ahead = all->read_aheads[number], index](int64_t offset) {
        read_ahead->OnMiss(index, offset);
      });
      rows += file.file->record_count;
    }
    return duckdb::make_shared_ptr<FileList>(std::move(files), rows);
  }

  using MultiFileReader::CreateReader;
  duckdb::shared_ptr<duckdb::BaseFileReader> CreateReader(ClientContext& context,
                                                          duckdb::GlobalTableFunctionState& state,
                                                          const duckdb::OpenFileInfo& file, idx_t index,
                                                          const duckdb::MultiFileBindData& bind_data) override {
    try {
      return MultiFileReader::CreateReader(context, state, file, index, bind_data);
    } catch (const std::exception& error) {
      Rethrow(index, error);
    }
  }

  const ScanSource& source() const { return *source_; }

  // Call it in a catch block around the reading of file `index`. See RethrowFromFile.
  [[noreturn]] void Rethrow(idx_t index, const std::exception& error) const {
    const ScanFile& file = source_->files.at(index);
    if (file.content) throw;  // A file in memory was just written by the engine, and cannot be damaged.
    RethrowFromFile(*data_files_, file.file->path, error);
  }

  bool Bind(duckdb::MultiFileOptions& options, duckdb::MultiFileList& /*files*/, duckdb::vector<LogicalType>& types,
            duckdb::vector<duckdb::Identifier>& names, duckdb::MultiFileReaderBindData& bind_data) override {
    options.auto_detect_hive_partitioning = false;
    bind_data.mapping = duckdb::MultiFileColumnMappingMode::BY_FIELD_ID;
    for (const iceberg::Field& field : AllColumns(*source_)) {
      bind_data.schema.push_back(Define(field));
      types.push_back(bind_data.schema.back().type);
      names.emplace_back(field.name);
    }
    return true;
  }

  void FinalizeBind(duckdb::MultiFileReaderData& data, const duckdb::MultiFileOptions& /*options*/,
                    const duckdb::MultiFileReaderBindData& /*bind_data*/,
                    const duckdb::vector<MultiFileColumnDefinition>& columns,
                    const duckdb::vector<duckdb::ColumnIndex>& wanted, ClientContext& /*context*/,
                    duckdb::optional_ptr<duckdb::MultiFileReaderGlobalState> /*state*/) override {
    const idx_t index = data.reader->file_list_idx.GetIndex();
    const ScanFile& file = source_->files.at(index);
    if (!file.column_ids.empty()) {
      ApplyColumnIds(data.reader->columns, file.column_ids);
    } else if (data.reader->GetColumns().at(0).identifier.IsNull()) {
      // DuckDB would take every column of such a file for missing, and return NULLs.
      if (!file.table || file.table->name_mapping.empty()) {
        ThrowThroughDuck(
            DamagedFile(file.file->path, "its columns have no field ids, and its table has no name mapping"));
      }
      ApplyNameMapping(data.reader->columns, file.table->name_mapping);
    }
    for (idx_t i = 0; i < wanted.size(); ++i) {
      const idx_t column = wanted[i].GetPrimaryIndex();
      if (column == COLUMN_IDENTIFIER_FILE_INDEX)
        data.constant_map.Add(duckdb::MultiFileGlobalIndex(i), Value::UBIGINT(index));
      const bool is_virtual = column >= columns.size();
      if (is_virtual || FindStored(data.reader->GetColumns(), columns[column].GetIdentifierFieldId())) continue;
      data.constant_map.Add(duckdb::MultiFileGlobalIndex(i), ValueOfAbsent(column, index));
    }
    if (!file.deleted && !source_->window) return;
    const RowRange rows = file.Rows();
    const RowRange window = source_->window.value_or(rows);
    data.reader->deletion_filter = duckdb::make_uniq<RowFilter>(
        file.deleted ? file.deleted : std::make_shared<const PositionSet>(),
        RowRange{std::max(window.first, rows.first) - rows.first, window.end - rows.first});
  }

  // Structs and lists are requested from DuckDB with the types that the file has, and then converted by MapNested.
  using MultiFileReader::CreateMapping;
  duckdb::ReaderInitializeType CreateMapping(ClientContext& context, duckdb::MultiFileReaderData& data,
                                             const duckdb::vector<MultiFileColumnDefinition>& columns,
                                             const duckdb::vector<duckdb::ColumnIndex>& wanted,
                                             duckdb::optional_ptr<duckdb::TableFilterSet> filters,
                                             duckdb::MultiFileList& files,
                                             const duckdb::MultiFileReaderBindData& bind_data,
                                             const duckdb::virtual_column_map_t& virtual_columns) override {
    duckdb::vector<MultiFileColumnDefinition> asked = columns;
    const auto stored_if_nested = [&](idx_t column) {
      const bool is_nested = column < source_->columns.size() && source_->columns[column].type.IsNested();
      return is_nested ? FindStored(data.reader->GetColumns(), source_->columns[column].id) : nullptr;
    };
    for (idx_t i = 0; i < asked.size(); ++i) {
      if (const auto* stored = stored_if_nested(i)) asked[i].type = stored->type;
    }
    for (const duckdb::ColumnIndex& index : wanted) {
      if (index.GetPrimaryIndex() >= source_->columns.size()) continue;
      const iceberg::Field& field = source_->columns[index.GetPrimaryIndex()];
      if (const auto* stored = FindStored(data.reader->GetColumns(), field.id)) CheckStoredType(*stored, field);
    }
    const auto result =
        MultiFileReader::CreateMapping(context, data, asked, wanted, filters, files, bind_data, virtual_columns);
    for (idx_t i = 0; i < wanted.size() && result == duckdb::ReaderInitializeType::INITIALIZED; ++i) {
      const idx_t column = wanted[i].GetPrimaryIndex();
      if (const auto* stored = stored_if_nested(column)) {
        data.expressions[i] = MapNested(std::move(data.expressions[i]), *stored, source_->columns[column]);
      } else if (MayHoldInt96(column, source_->files.at(data.reader->file_list_idx.GetIndex()))) {
        RepairInt96BeforeFilters(*data.reader, data.expressions[i]);
      }
    }
    return result;
  }

  duckdb::unique_ptr<MultiFileReader> Copy() const override { return duckdb::make_uniq<IcebergReader>(*this); }

 private:
  // Iceberg does not allow INT96, so it occurs only in plain Parquet files and in files that were added to a table
  // under a name mapping. The manifest entry of an added file has no bounds for an INT96 column.
  bool MayHoldInt96(idx_t column, const ScanFile& file) const {
    if (column >= source_->columns.size() || source_->columns[column].type.kind != iceberg::Kind::kTimestamp)
      return false;
    const auto metrics = file.file->metrics.find(source_->columns[column].id);
    const bool has_bounds = metrics != file.file->metrics.end() && metrics->second.lower.has_value();
    return !file.column_ids.empty() || (file.table && !file.table->name_mapping.empty() && !has_bounds);
  }

  // `output` is evaluated only after the reader has applied the pushed-down filters, which would see unrepaired values.
  // So for a filtered column the repair goes into the reader's expression_map. That also stops the reader from skipping
  // row groups by their statistics, which some writers compute for INT96 by comparing bytes.
  static void RepairInt96BeforeFilters(duckdb::BaseFileReader& reader, duckdb::unique_ptr<duckdb::Expression>& output) {
    // Any other expression is a constant, or a cast from a type that is not INT96.
    if (output->GetExpressionType() != duckdb::ExpressionType::BOUND_REF) return;
    const duckdb::ProjectionIndex place(output->Cast<duckdb::BoundReferenceExpression>().Index());
    if (!reader.filters || !reader.filters->HasFilter(place)) {
      output = RepairInt96(std::move(output));
      return;
    }
    auto stored = duckdb::make_uniq<duckdb::BoundReferenceExpression>(output->GetReturnType(), 0);
    reader.expression_map.try_emplace(place, RepairInt96(std::move(stored)),
                                      duckdb::vector<duckdb::ColumnIndex>{reader.column_indexes[place]});
  }

  // The value of a column of AllColumns in a file that does not store it.
  Value ValueOfAbsent(idx_t column, idx_t file_index) const {
    const ScanFile& file = source_->files.at(file_index);
    if (column >= source_->columns.size()) {
      const idx_t constant = column - source_->columns.size();
      const auto value = constant < kFileConstants.size()
                             ? kFileConstants.at(constant).value(file, static_cast<int64_t>(file_index))
                             : std::nullopt;
      return value ? Value::BIGINT(*value) : Value(LogicalType::BIGINT);
    }
    const iceberg::Field& field = source_->columns[column];
    // Files that came from Hive omit their identity partition columns, whose values are in the manifest entry.
    if (file.table && !file.file->partition.empty()) {
      const iceberg::PartitionSpec& spec = file.table->Spec(file.file->spec_id);
      for (size_t i = 0; i < spec.fields.size(); ++i) {
        if (spec.fields[i].source_id == field.id && spec.fields[i].transform == iceberg::Transform{})
          return ToDuckValue(field.type, file.file->partition.at(i));
      }
    }
    return ToDuckValue(field.type, field.initial_default);
  }

  DataFiles* data_files_ = nullptr;
  const ScanSource* source_ = nullptr;
};

const IcebergReader& ReaderOf(const duckdb::FunctionData& binding) {
  return static_cast<const IcebergReader&>(*binding.Cast<duckdb::MultiFileBindData>().multi_file_reader);
}

// DuckDB orders joins by counts of distinct values. It gets no bounds, from which an optimizer could draw answers.
duckdb::unique_ptr<duckdb::BaseStatistics> EstimateColumn(ClientContext& /*context*/,
                                                          duckdb::TableFunctionGetStatisticsInput& input) {
  const ScanSource& source = ReaderOf(*input.bind_data).source();
  const idx_t column = input.column_index.GetPrimaryIndex();
  if (column >= source.columns.size()) return nullptr;
  const std::optional<uint64_t> count = EstimateDistinctValues(source, source.columns[column]);
  if (!count) return nullptr;
  auto statistics = duckdb::BaseStatistics::CreateUnknown(ToDuckType(source.columns[column].type));
  statistics.SetDistinctCount(*count);
  return statistics.ToUnique();
}

duckdb::table_function_bind_t bind_parquet = nullptr;

duckdb::unique_ptr<duckdb::FunctionData> BindScan(ClientContext& context, duckdb::TableFunctionBindInput& input,
                                                  duckdb::vector<LogicalType>& types,
                                                  duckdb::vector<duckdb::Identifier>& names) {
  input.named_parameters["can_have_nan"] = Value::BOOLEAN(true);  // Parquet's bounds leave NaN out.
  auto binding = bind_parquet(context, input, types, names);
  // A Top-N of wide rows reads only its keys first, and the rest for the rows that it has kept.
  constexpr size_t kFewestColumnsToReadLate = 8;
  input.table_function.late_materialization = ReaderOf(*binding).source().columns.size() >= kFewestColumnsToReadLate;
  return binding;
}

// With several threads, the rows that a sort leaves tied, or that a join gives, come in another order on each run. SQL
// allows that, but programs and their tests rely on a small table's order being steady, as it is on heap. So a few rows
// are read by one thread, unless it would have to wait for a bucket.
bool IsFewRowsAtHand(const ScanSource& source) {
  constexpr int64_t kMostBytes = 256 << 10;
  int64_t rows = 0;
  int64_t bytes = 0;
  for (const ScanFile& file : source.files) {
    rows += file.file->record_count;
    bytes += file.file->bytes;
    if (rows > STANDARD_VECTOR_SIZE || bytes > kMostBytes || !(file.content || IsLocal(file.file->path))) return false;
  }
  return true;
}

duckdb::table_function_init_global_t start_parquet = nullptr;

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> StartScan(ClientContext& context,
                                                               duckdb::TableFunctionInitInput& input) {
  auto state = start_parquet(context, input);
  if (IsFewRowsAtHand(ReaderOf(*input.bind_data).source())) state->Cast<duckdb::MultiFileGlobalState>().max_threads = 1;
  return state;
}

duckdb::table_function_t scan_parquet = nullptr;

void ScanParquet(ClientContext& context, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
  try {
    scan_parquet(context, input, output);
  } catch (const std::exception& error) {
    const auto& job = input.local_state->Cast<duckdb::MultiFileLocalState>().job;
    if (!job || !job->reader) throw;
    ReaderOf(*input.bind_data).Rethrow(job->file_index, error);
  }
}

}  // namespace

// Only the callbacks that are needed are copied from DuckDB's parquet_scan. Some of the others answer count(*) and
// min() from Parquet footers, which would count deleted rows. Some rebuild the file list, in which we identify files by
// index.
void RegisterIcebergScan(duckdb::ExtensionLoader& loader) {
  const duckdb::TableFunction& parquet = *loader.GetTableFunction("parquet_scan").functions.GetFunctionByOffset(0);
  bind_parquet = parquet.bind;
  start_parquet = parquet.init_global;
  scan_parquet = parquet.function;
  duckdb::TableFunction scan(protocol::kScanFunction, {LogicalType::VARCHAR}, ScanParquet, BindScan, StartScan,
                             parquet.init_local);
  scan.get_multi_file_reader = [](const duckdb::BoundTableFunction&) -> duckdb::unique_ptr<duckdb::MultiFileReader> {
    return duckdb::make_uniq<IcebergReader>();
  };
  scan.cardinality = parquet.cardinality;
  scan.statistics_extended = EstimateColumn;
  scan.get_partition_data = parquet.get_partition_data;    // It keeps the rows in the order of their files.
  scan.get_virtual_columns = parquet.get_virtual_columns;  // For a row's position.
  scan.get_row_id_columns = parquet.get_row_id_columns;
  scan.projection_pushdown = true;
  scan.filter_pushdown = true;
  scan.filter_prune = true;
  scan.verify_serialization = false;
  // A filter that can raise an error is not pushed into the scan, where it might be evaluated for a deleted row.
  scan.pushdown_expression = [](ClientContext&, const duckdb::LogicalGet&, duckdb::Expression& filter) {
    return !filter.CanThrow();
  };
  loader.RegisterFunction(std::move(scan));
}

void SetScanSources(ClientContext& context, DataFiles& files, std::shared_ptr<const std::vector<ScanSource>> sources) {
  context.registered_state->GetOrCreate<Sources>(kSourcesKey, files, std::move(sources));
}

}  // namespace firn::engine
