#include "engine/maintenance/table_copy.h"

#include <map>

#include "common/json.h"
#include "engine/scan/deleted_rows.h"
#include "engine/table_folder.h"
#include "engine/table_versions.h"
#include "engine/write/rewrite.h"
#include "iceberg/evolution.h"
#include "iceberg/history.h"

namespace firn::engine {
namespace {

constexpr int64_t kCopyStepBytes = 512 << 20;  // Files are rewritten this much at a time, to limit the size of a sort.

// Replaces the rows of `copy` by those of `address`.
protocol::TableVersion CopyRows(Job& job, const protocol::CopyTableRequest& request, const std::string& address,
                                bool is_main, const iceberg::TableMetadata& copy) {
  std::vector<ScanFile> files = FilesWithDeletes(job, address, request.refuses_outside_files);
  std::ranges::stable_sort(files, {}, [](const ScanFile& file) { return file.file->sequence; });
  iceberg::Schema schema = request.schema;
  for (iceberg::Field& column : schema) column.required &= is_main;  // A tag may be older than a NOT NULL.
  iceberg::FileChanges changes{.remove_all = true};
  for (auto next = files.begin(); next != files.end();) {
    std::vector<ScanFile> step;
    for (int64_t bytes = 0; next != files.end() && bytes < kCopyStepBytes; ++next) {
      bytes += next->file->bytes;
      step.push_back(*next);
    }
    std::ranges::move(RewriteFiles(job, copy, schema, copy.DefaultSpec(), std::move(step)),
                      std::back_inserter(changes.added));
  }
  return CommitTo(job, copy, std::move(changes));
}

}  // namespace

// Each snapshot that a branch or tag points to is copied by a commit to the new table's main that replaces all rows.
// Main's own snapshot is copied last, so that it ends up current.
protocol::TableVersion CopyTable(Job& job, const protocol::CopyTableRequest& request) {
  const auto original = job.engine.metadata.Table(request.metadata_location);
  const std::string folder = NewTableFolder(request.place);
  protocol::TableVersion version =
      Save(job, iceberg::EmptyCopy(*original, request.place.uuid, folder, job.Namer(folder)), {});

  const auto refs = original->Refs();
  // The key is whether the snapshot is main's, and its id. So main's sorts last.
  std::map<std::pair<bool, int64_t>, std::vector<std::string>> names_by_snapshot;
  for (const auto& [name, ref] : refs)
    names_by_snapshot[{original->current && ref.snapshot_id == original->current->id, ref.snapshot_id}].push_back(name);
  for (const auto& [snapshot, names] : names_by_snapshot) {
    const auto [is_main, snapshot_id] = snapshot;
    const std::string suffix =
        iceberg::VersionAddress::Suffix(iceberg::VersionAddress::kSnapshot, std::to_string(snapshot_id));
    version =
        CopyRows(job, request, original->path + suffix, is_main, *job.engine.metadata.Table(version.metadata_location));
    const auto copy = job.engine.metadata.Table(version.metadata_location);
    nlohmann::json document = *copy->document;
    // These rows were never main's, so time travel by timestamp must not find them.
    if (!is_main) document["snapshot-log"] = nlohmann::json::array();
    for (const std::string& name : names) {
      if (name == iceberg::kMainBranch) continue;
      document["refs"][name] = original->document->at("refs").at(name);
      document["refs"][name]["snapshot-id"] = copy->current.value().id;
    }
    if (document != *copy->document)
      version = Save(job, iceberg::NextVersion(copy.get(), std::move(document), job.Namer(folder)), {});
  }
  if (original->current || refs.empty()) return version;
  return CommitTo(job, *job.engine.metadata.Table(version.metadata_location), {.remove_all = true});
}

}  // namespace firn::engine
