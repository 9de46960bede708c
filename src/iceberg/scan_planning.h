#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "iceberg/metadata_store.h"
#include "iceberg/pruning.h"

namespace firn::iceberg {

// The path of the data file that a position delete file refers to, if it is known to refer to only one.
std::optional<std::string> ReferencedDataFile(const DataFile& deletes);

// Finds the delete files that apply to a data file, by the specification's rules.
class DeleteIndex {
 public:
  explicit DeleteIndex(const TableState& table) : table_(table) {}

  // `deletes` and every data file asked about have a sequence number.
  void Add(const SharedFile& deletes);
  std::vector<SharedFile> For(const DataFile& data) const;

 private:
  bool Applies(const DataFile& deletes, const DataFile& data) const;

  const TableState& table_;
  std::unordered_map<std::string, std::vector<SharedFile>> by_target_;
  std::vector<SharedFile> others_;
};

// A data file to read, and what to leave out of it.
struct FileTask {
  SharedFile file;
  std::vector<SharedFile> deletes;
  bool all_rows_match = false;
};

struct ScanPlan {
  std::vector<FileTask> tasks;  // Oldest first.
  int64_t files_skipped = 0;
};

// The files of the current snapshot that may hold a row which `pruner`'s predicate matches.
ScanPlan PlanScan(MetadataStore& store, const TableState& table, const Pruner& pruner);
// All files of the current snapshot.
ScanPlan PlanScan(MetadataStore& store, const TableState& table);

// DataFile::Key of each of a task's delete files, sorted.
std::vector<std::string> DeleteKeys(const FileTask& task);

}  // namespace firn::iceberg
