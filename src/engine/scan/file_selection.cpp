#include "engine/scan/file_selection.h"

#include <algorithm>
#include <unordered_set>

#include "common/error.h"
#include "engine/external/external_table.h"
#include "engine/external/plain_files.h"
#include "engine/scan/bounds_shortcuts.h"
#include "engine/scan/deleted_rows.h"
#include "engine/write/parquet_writer.h"
#include "iceberg/name_mapping.h"
#include "iceberg/scan_planning.h"

namespace firn::engine {
namespace {

using iceberg::DataFile;
using iceberg::Match;
using iceberg::SharedFile;

// A non-owning pointer to a file of the request, which outlives its scans.
SharedFile Borrow(const DataFile& file) { return {SharedFile(), &file}; }

ScanFile InMemoryFile(const protocol::PendingRows& rows) {
  auto content = std::make_shared<std::string>();
  DataFile file = WriteParquetToMemory(rows.schema, rows.batch, *content);
  return {.file = std::make_shared<const DataFile>(std::move(file)),
          .content = std::move(content),
          .first_row = rows.first_row,
          .staged = true};
}

// As the commit of adopted files will leave it.
iceberg::SharedState WithNameMapping(iceberg::TableState table) {
  table.name_mapping = iceberg::ExtendedMapping(std::move(table.name_mapping), table.schema);
  return std::make_shared<const iceberg::TableState>(std::move(table));
}

// Moves the files in which every row matches from `files` to the report, and returns them. A DELETE or a summary need
// not read them.
std::vector<ScanFile> TakeWholeFiles(const protocol::TableScan& scan, std::vector<ScanFile>& files,
                                     protocol::ScanReport& report) {
  const auto whole = std::ranges::stable_partition(files, [&](const ScanFile& file) {
    return !file.all_rows_match || file.file->format != iceberg::kParquetFormat || !HasSummaries(file, scan);
  });
  std::vector<ScanFile> taken(whole.begin(), whole.end());
  files.erase(whole.begin(), whole.end());
  for (const ScanFile& file : taken) {
    report.whole_files.push_back(file.Rows());
    report.whole_file_rows += file.LiveRows();
  }
  return taken;
}

ScanSource AddToReport(ScanSource source, protocol::ScanReport& report) {
  for (const ScanFile& file : source.files) {
    report.files_scanned += file.content ? 0 : 1;
    report.bytes_scanned += file.content ? 0 : file.file->bytes;
    report.rows_scanned += file.LiveRows();
  }
  return source;
}

// Keeps the files that may show a row which `version` did not: new files, and those that have lost a delete file since.
void KeepChanged(Engine& engine, const std::string& version, std::vector<ScanFile>& files) {
  std::unordered_map<std::string, std::vector<std::string>> known;
  for (const iceberg::FileTask& task : iceberg::PlanScan(engine.metadata, *engine.metadata.State(version)).tasks) {
    known[task.file->path] = iceberg::DeleteKeys(task);
  }
  std::erase_if(files, [&](const ScanFile& file) {
    const auto before = known.find(file.file->path);
    return before != known.end() && std::ranges::all_of(before->second, [&](const std::string& key) {
             return std::ranges::any_of(file.deletes, [&](const auto& deletes) { return deletes.file->Key() == key; });
           });
  });
}

void TakeOriginalDefaults(iceberg::Schema& fields, const iceberg::TableState& table) {
  for (iceberg::Field& field : fields) {
    TakeOriginalDefaults(field.type.fields, table);
    if (!std::holds_alternative<Int128>(field.initial_default)) continue;
    for (const auto& [id, schema] : table.schemas) {
      const iceberg::Field* original = iceberg::FindField(schema, field.id);
      if (original == nullptr || !std::holds_alternative<Int128>(original->initial_default)) continue;
      field.initial_default = original->initial_default;
      break;
    }
  }
}

}  // namespace

std::vector<ScanFile> NumberedFiles(Engine& engine, const std::vector<std::string>& versions) {
  std::vector<ScanFile> files;
  std::unordered_set<std::string> seen_manifests;
  std::unordered_set<std::string_view> seen_files;
  for (const std::string& version : versions) {
    const auto known = std::ssize(files);
    const auto manifests = engine.metadata.Manifests(*engine.metadata.State(version));
    for (const iceberg::ManifestFile& manifest : *manifests) {
      if (manifest.holds_deletes || !manifest.HasLiveFiles() || !seen_manifests.insert(manifest.path).second) continue;
      for (SharedFile& file : engine.metadata.Files(manifest)) {
        if (seen_files.insert(file->path).second) files.push_back({std::move(file)});
      }
    }
    // Oldest first, so that later inserts leave a row's number alone from one transaction to the next.
    std::ranges::stable_sort(files.begin() + known, files.end(), {},
                             [](const ScanFile& file) { return file.file->sequence; });
  }
  uint64_t next = 0;
  for (ScanFile& file : files) {
    file.first_row = next;
    next += file.file->record_count;
  }
  if (next > protocol::kFirstOwnRow) throw Error(sqlstate::kProgramLimitExceeded, "table has too many rows to number");
  return files;
}

void AssignRowNumbers(Engine& engine, const std::vector<std::string>& versions, std::vector<ScanFile>& files) {
  const std::vector<ScanFile> numbered = NumberedFiles(engine, versions);
  std::unordered_map<std::string_view, uint64_t> first_rows;
  for (const ScanFile& file : numbered) first_rows[file.file->path] = file.Rows().first;
  for (ScanFile& file : files) {
    const auto found = first_rows.find(file.file->path);
    // A file in no numbered version gets no row numbers: the transaction cannot have deleted from it, and needs no
    // TIDs.
    if (found != first_rows.end()) file.first_row = found->second;
  }
  std::ranges::stable_sort(files, {}, [](const ScanFile& file) { return file.first_row.value_or(UINT64_MAX); });
}

std::vector<ScanFile> CommittedFiles(Engine& engine, const protocol::TableView& view, const iceberg::Pruner& pruner,
                                     int64_t& files_skipped) {
  if (view.metadata_location.empty() && !view.external) return {};
  const auto table = OpenTable(engine, view);
  const auto newest = view.equality_deletes.empty() ? table : engine.metadata.State(view.newest_location);
  iceberg::DeleteIndex pending_deletes(*newest);
  for (const auto& deletes : view.equality_deletes) pending_deletes.Add(Borrow(deletes.file));

  const iceberg::ScanPlan plan = iceberg::PlanScan(engine.metadata, *table, pruner);
  files_skipped += plan.files_skipped;
  const bool refuses_outside_files = view.refuses_outside_files && !view.external;
  std::vector<ScanFile> files;
  for (const iceberg::FileTask& task : plan.tasks) {
    ScanFile& file =
        files.emplace_back(ScanFile{.file = task.file, .all_rows_match = task.all_rows_match, .table = table});
    if (refuses_outside_files) table->CheckInFolder(task.file->path);
    for (const SharedFile& deletes : task.deletes) {
      if (refuses_outside_files) table->CheckInFolder(deletes->path);
      file.deletes.push_back({deletes});
    }
    for (const SharedFile& deletes : pending_deletes.For(*task.file)) file.deletes.push_back({deletes});
  }
  if (!view.numbered_versions.empty()) AssignRowNumbers(engine, view.numbered_versions, files);
  return files;
}

std::vector<ScanFile> OwnFiles(Engine& engine, const protocol::TableView& view, const iceberg::Pruner& pruner) {
  if (view.files.empty() && view.rows.empty()) return {};
  const auto table = engine.metadata.State(view.newest_location);
  std::vector<ScanFile> files;
  files.reserve(view.files.size() + view.rows.size());
  const auto mapped =
      std::ranges::any_of(view.files, &protocol::PendingFile::adopted) ? WithNameMapping(*table) : nullptr;
  for (const protocol::PendingFile& pending : view.files) {
    files.push_back({.file = Borrow(pending.file), .first_row = pending.first_row, .staged = pending.staged});
    if (pending.adopted) files.back().table = mapped;
  }
  for (const protocol::PendingRows& rows : view.rows) files.push_back(InMemoryFile(rows));

  std::vector<ScanFile> selected;
  for (ScanFile& file : files) {
    const Match match = pruner.Judge(*file.file, file.staged ? nullptr : table->FindSpec(file.file->spec_id));
    const RowRange rows = file.Rows();
    if (match == Match::kNone || view.hidden.CoversByRanges(rows)) continue;
    file.all_rows_match = match == Match::kAll;
    for (const auto& deletes : view.equality_deletes) {
      if (deletes.own_rows_end <= rows.first) continue;
      file.deletes.push_back({Borrow(deletes.file), deletes.own_rows_end - rows.first});
    }
    selected.push_back(std::move(file));
  }
  std::ranges::sort(selected, {}, &ScanFile::first_row);
  return selected;
}

iceberg::Schema WithOriginalDefaults(iceberg::Schema columns, const std::vector<ScanFile>& files) {
  const auto committed = std::ranges::find_if(files, [](const ScanFile& file) { return file.table != nullptr; });
  if (committed != files.end() && !committed->table->relocation) TakeOriginalDefaults(columns, *committed->table);
  return columns;
}

ScanSource PrepareScan(Job& job, const protocol::TableScan& scan, bool plan_only, protocol::ScanReport& report) {
  const protocol::TableView& view = scan.view;
  if (const auto* plain = view.external ? std::get_if<protocol::ParquetFiles>(&*view.external) : nullptr) {
    return AddToReport({scan.columns, OpenPlainFiles(job, *plain).files, std::nullopt, Summarize({}, scan)}, report);
  }
  const iceberg::Pruner pruner(scan.columns, scan.predicate);
  std::vector<ScanFile> files = scan.include_deleted ? NumberedFiles(job.engine, view.numbered_versions)
                                                     : CommittedFiles(job.engine, view, pruner, report.files_skipped);
  std::ranges::move(OwnFiles(job.engine, view, pruner), std::back_inserter(files));
  std::erase_if(files, [&](const ScanFile& file) {
    if (!file.first_row) return scan.window.has_value();
    const RowRange rows = file.Rows();
    return view.hidden.CoversByRanges(rows) ||
           (scan.window && (rows.end <= scan.window->first || rows.first >= scan.window->end));
  });
  if (!scan.changed_since.empty()) KeepChanged(job.engine, scan.changed_since, files);
  if (!plan_only && !scan.include_deleted) ApplyDeletes(job, view, files);
  const std::vector<ScanFile> unread =
      scan.take_whole_files ? TakeWholeFiles(scan, files, report) : std::vector<ScanFile>();
  if (scan.first_rows) report.files_skipped += KeepFilesWithFirstRows(files, scan);
  iceberg::Schema columns = WithOriginalDefaults(scan.columns, files);
  return AddToReport({std::move(columns), std::move(files), scan.window, Summarize(unread, scan)}, report);
}

std::vector<ScanSource> PrepareScans(Job& job, std::vector<protocol::TableScan>& scans, bool plan_only,
                                     std::vector<protocol::ScanReport>& reports) {
  std::vector<ScanSource> sources;
  for (protocol::TableScan& scan : scans) {
    job.CheckCancelled();
    if (!scan.part_of) {
      sources.push_back(PrepareScan(job, scan, plan_only, reports.emplace_back()));
      continue;
    }
    // The predicate may be large, so it is lent, not copied.
    protocol::TableScan& whole = scans.at(*scan.part_of);
    std::swap(scan.columns, whole.columns);
    std::swap(scan.predicate, whole.predicate);
    ScanSource part = PrepareScan(job, scan, plan_only, reports.emplace_back());
    std::swap(scan.columns, whole.columns);
    std::swap(scan.predicate, whole.predicate);
    std::ranges::move(part.files, std::back_inserter(sources.at(*scan.part_of).files));
    sources.emplace_back();
  }
  return sources;
}

}  // namespace firn::engine
