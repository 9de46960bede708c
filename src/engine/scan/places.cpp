#include "engine/scan/places.h"

#include <set>

#include <ranges>
#include "engine/scan/deleted_rows.h"
#include "engine/scan/file_selection.h"

namespace firn::engine {
namespace {

void AddCopies(const RowMoves& moves, protocol::LocateRequest::Reply& rows) {
  std::vector<protocol::Place> places;
  std::vector<protocol::LocateRequest::Row*> owners;
  for (protocol::LocateRequest::Row& row : rows) {
    for (const protocol::Place& copy : row.copies) {
      if (!moves.sources().contains(copy.file)) continue;
      places.push_back(copy);
      owners.push_back(&row);
    }
  }
  const auto moved = moves.Follow(places);
  for (size_t i = 0; i < moved.size(); ++i) {
    if (const auto& place = moved[i]) owners[i]->copies.push_back(*place);
  }
}

}  // namespace

protocol::NumberFilesRequest::Reply NumberFiles(Job& job, const protocol::NumberFilesRequest& request) {
  protocol::NumberFilesRequest::Reply files;
  for (const ScanFile& file : NumberedFiles(job.engine, request.versions))
    files.push_back({protocol::FileIdOf(file.file->path), file.Rows().first, file.Rows().size()});
  return files;
}

std::map<protocol::FileId, ScanFile> FilesById(Job& job, const std::string& address, bool refuses_outside_files,
                                               const std::function<bool(protocol::FileId)>& is_wanted) {
  const protocol::TableView view{.metadata_location = address, .refuses_outside_files = refuses_outside_files};
  int64_t skipped = 0;
  std::vector<ScanFile> files = CommittedFiles(job.engine, view, iceberg::Pruner({}, {}), skipped);
  std::erase_if(files, [&](const ScanFile& file) { return !is_wanted(protocol::FileIdOf(file.file->path)); });
  ApplyDeletes(job, view, files);
  std::map<protocol::FileId, ScanFile> by_id;
  for (const ScanFile& file : files) by_id.emplace(protocol::FileIdOf(file.file->path), file);
  return by_id;
}

protocol::TraceRequest::Reply Trace(Job& job, const protocol::TraceRequest& request) {
  std::vector<protocol::Place> origins;
  const std::vector<SharedMoves> all = job.engine.moves.All();
  for (const SharedMoves& moves : std::views::reverse(all)) {
    if (const auto origin = moves->OriginOf(origins.empty() ? request.place : origins.back()))
      origins.push_back(*origin);
  }
  return origins;
}

protocol::LocateRequest::Reply Locate(Job& job, const protocol::LocateRequest& request) {
  if (request.compaction && job.engine.moves.Of(*request.compaction).empty())
    throw Error(sqlstate::kSystemError, "the engine has restarted during a compaction", {}, "Try again.");
  protocol::LocateRequest::Reply rows;
  for (const protocol::Place& place : request.places) rows.push_back({{place}});
  for (const SharedMoves& moves : job.engine.moves.All()) AddCopies(*moves, rows);

  std::set<protocol::FileId> named;
  for (const protocol::LocateRequest::Row& row : rows) {
    for (const protocol::Place& copy : row.copies) named.insert(copy.file);
  }
  const auto files = FilesById(job, request.metadata_location, request.refuses_outside_files,
                               [&](protocol::FileId file) { return named.contains(file); });
  for (protocol::LocateRequest::Row& row : rows) {
    for (const protocol::Place& copy : row.copies) {
      const auto file = files.find(copy.file);
      if (file != files.end() && !(file->second.deleted && file->second.deleted->Contains(copy.position)))
        row.live = copy;
    }
  }
  return rows;
}

}  // namespace firn::engine
