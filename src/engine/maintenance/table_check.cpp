#include "engine/maintenance/table_check.h"

#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <format>
#include <map>
#include <set>

#include "common/text.h"
#include "engine/external/arrow_input.h"
#include "engine/parallel.h"
#include "iceberg/limits.h"
#include "iceberg/puffin.h"

namespace firn::engine {
namespace {

constexpr size_t kCheckCacheBytes = 1 << 20;
constexpr int kCheckBatchRows = 4096;

class TableCheck {
 public:
  TableCheck(Job& job, bool refuses_outside_files) : job_(job), refuses_outside_files_(refuses_outside_files) {}

  protocol::ReportRequest::Reply Run(const std::string& path) {
    Attempt(path, [&] {
      table_ = metadata_.Table(path);
      for (const iceberg::Snapshot& snapshot : table_->Snapshots())
        Attempt(snapshot.manifest_list, [&] { AddSnapshot(snapshot); });
    });
    ParallelFor(files_.size(), kIoThreads, [&](size_t i) { Attempt(files_[i].path, [&] { CheckFile(files_[i]); }); });
    protocol::ReportRequest::Reply rows;
    for (const auto& [file, problem] : problems_) rows.push_back({file, problem});
    return rows;
  }

 private:
  // Runs `check`, and records what it throws as the problem of the file `path`. A fault of our own says nothing about
  // the file, so it ends the whole check.
  void Attempt(const std::string& path, const std::function<void()>& check) {
    job_.CheckCancelled();
    try {
      check();
    } catch (const std::exception&) {
      job_.CheckCancelled();
      const Error error = CurrentError();
      if (error.code == sqlstate::kInternalError || error.code == sqlstate::kOutOfMemory) throw;
      std::string problem;
      if (error.code == sqlstate::kUndefinedFile) {
        problem = "It is missing.";
      } else if (error.code == sqlstate::kDataCorrupted && !error.detail.empty()) {
        problem = error.detail;
      } else {
        problem = Sentence(error.message) + " " + error.detail;
      }
      // The text may quote damaged bytes, which need not be valid in the database's encoding.
      std::ranges::replace_if(problem, [](char c) { return c < ' ' || c > '~'; }, '?');
      const std::lock_guard lock(mutex_);
      problems_[path] = Trimmed(problem);
    }
  }

  void AddSnapshot(const iceberg::Snapshot& snapshot) {
    const auto manifests = metadata_.Manifests(table_->At(snapshot));
    for (const iceberg::ManifestFile& manifest : *manifests) {
      if (!seen_.insert(manifest.path).second) continue;
      Attempt(manifest.path, [&] {
        for (const iceberg::SharedFile& file : metadata_.Files(manifest)) {
          if (!seen_.insert(file->Key()).second) continue;
          files_.push_back(*file);
          files_.back().metrics.clear();  // They are large, and not checked.
        }
      });
    }
  }

  void CheckFile(const iceberg::DataFile& file) {
    if (refuses_outside_files_) table_->CheckInFolder(file.path);
    const int64_t rows = file.IsDeletionVector() ? CountVector(file) : CountParquet(file);
    if (rows != file.record_count)
      throw DamagedFile(file.path, std::format("it has {} rows, but its manifest states {}", rows, file.record_count));
  }

  int64_t CountVector(const iceberg::DataFile& file) const {
    CheckFileSize(file.path, *job_.engine.store.Open(file.path, std::nullopt), file.bytes);
    const std::string blob =
        job_.engine.io.ReadRange(file.path, file.content_offset.value_or(0), file.content_bytes.value_or(0));
    return static_cast<int64_t>(iceberg::ReadDeletionVector(file, blob, iceberg::kMaxFileRows).Count());
  }

  int64_t CountParquet(const iceberg::DataFile& file) try {
    auto input = job_.engine.store.Open(file.path, std::nullopt);
    CheckFileSize(file.path, *input, file.bytes);
    if (iceberg::FileTag::Of(file.path)) input = seals_.Checked(file.path, std::move(input), /*checks_once=*/false);
    parquet::ReaderProperties properties;
    properties.set_page_checksum_verification(true);
    const auto reader = parquet::ParquetFileReader::Open(ToArrowInput(std::move(input)), properties);
    return parquet::ScanFileContents({}, kCheckBatchRows, reader.get());
  } catch (const parquet::ParquetException& error) {
    throw DamagedFile(file.path, error.what());
  }

  Job& job_;
  const bool refuses_outside_files_;
  iceberg::MetadataStore metadata_{job_.engine.io, kCheckCacheBytes};
  storage::SealChecker seals_{kCheckCacheBytes};
  iceberg::SharedMetadata table_;
  std::set<std::string> seen_;
  std::vector<iceberg::DataFile> files_;
  std::mutex mutex_;
  std::map<std::string, std::string> problems_;
};

}  // namespace

protocol::ReportRequest::Reply FindProblems(Job& job, const protocol::ReportRequest& request) {
  return TableCheck(job, request.refuses_outside_files).Run(request.address);
}

}  // namespace firn::engine
