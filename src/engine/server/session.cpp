#include "engine/server/session.h"

#include <fcntl.h>
#include <mutex>

#include "common/descriptor.h"
#include "engine/catalog/remote_commit.h"
#include "engine/catalog/remote_tables.h"
#include "engine/catalog/served_tables.h"
#include "engine/external/add_files.h"
#include "engine/external/external_table.h"
#include "engine/external/file_transfer.h"
#include "engine/external/outside_commit.h"
#include "engine/external/registration.h"
#include "engine/external/started_commits.h"
#include "engine/lookup/digests.h"
#include "engine/lookup/lookup.h"
#include "engine/maintenance/catch_up.h"
#include "engine/maintenance/clean_up.h"
#include "engine/maintenance/compaction.h"
#include "engine/maintenance/folder_contents.h"
#include "engine/maintenance/reports.h"
#include "engine/maintenance/table_copy.h"
#include "engine/scan/places.h"
#include "engine/server/row_requests.h"
#include "engine/store_probe.h"
#include "engine/table_folder.h"
#include "engine/table_versions.h"
#include "engine/write/final_files.h"
#include "engine/write/rewrite.h"
#include "protocol/frame.h"
#include "protocol/request.h"
#include "storage/current_keyring.h"
#include "storage/pattern.h"

namespace firn::engine {
namespace {

using protocol::FrameKind;

// Writes the caches' sizes to protocol::kCountersFile, for backends to read. A failed write only leaves them stale.
void PublishCounters(Engine& engine) {
  static std::mutex mutex;
  static const Descriptor file(open(protocol::kCountersFile, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  static protocol::EngineCounters published;
  const std::lock_guard lock(mutex);
  const protocol::EngineCounters now{
      static_cast<int64_t>(engine.data_files.disk_bytes()),
      static_cast<int64_t>(engine.metadata.cached_bytes() + engine.deleted_positions.used_bytes() +
                           engine.lookup_cache.used_bytes())};
  if (now != published && pwrite(file.get(), &now, sizeof now, 0) == sizeof now) published = now;
}

class RequestHandler {
 public:
  RequestHandler(Job& job, Channel& channel) : job_(job), channel_(channel) {}

  void operator()(protocol::QueryRequest& request) { AnswerQuery(job_, channel_, request); }
  void operator()(const protocol::WriteRequest& request) { Reply(WriteStreamedRows(job_, channel_, request)); }
  void operator()(protocol::FinalFilesRequest& request) {
    Reply(protocol::FinalFilesRequest::Reply{WriteFinalFiles(job_, request)});
  }
  void operator()(protocol::CommitRequest& request) {
    const auto table = job_.engine.metadata.Table(request.metadata_location);
    Reply((request.is_draft ? CommitDraft : CommitTo)(job_, *table, std::move(request.changes)));
  }
  void operator()(const protocol::CreateTableRequest& request) { Reply(CreateTable(job_, request)); }
  void operator()(const protocol::CopyTableRequest& request) { Reply(CopyTable(job_, request)); }
  void operator()(const protocol::AlterTableRequest& request) { Reply(AlterTable(job_, request)); }

  void operator()(const protocol::DescribeRequest& request) { Reply(Describe(job_, request.source)); }
  void operator()(const protocol::AddFilesRequest& request) { Reply(AddFiles(job_, request)); }
  void operator()(const protocol::InspectCommitRequest& request) { Reply(InspectCommit(job_, request)); }
  void operator()(const protocol::CompactRequest& request) { Reply(Compact(job_, request)); }
  void operator()(protocol::CatchUpRequest& request) { Reply(CatchUp(job_, std::move(request))); }
  void operator()(const protocol::NumberFilesRequest& request) { Reply(NumberFiles(job_, request)); }
  void operator()(const protocol::LocateRequest& request) { Reply(Locate(job_, request)); }
  void operator()(const protocol::TraceRequest& request) { Reply(Trace(job_, request)); }
  void operator()(const protocol::StartedCommitRequest& request) { Reply(HasStartedCommit(job_, request)); }
  void operator()(const protocol::PlanExpiryRequest& request) { Reply(PlanExpiry(job_, request)); }
  void operator()(const protocol::ExpireRequest& request) { Reply(Expire(job_, request)); }
  void operator()(const protocol::SweepRequest& request) { Reply(Sweep(job_, request)); }
  void operator()(const protocol::DeleteFilesRequest& request) { Reply(DeleteFiles(job_, request)); }
  void operator()(const protocol::DeleteTableRequest& request) { Reply(DeleteTable(job_, request)); }
  void operator()(const protocol::MarkOwnerRequest& request) { Reply(MarkOwner(job_, request)); }
  void operator()(const protocol::StorageRequest& request) { Reply(MeasureStorage(job_, request)); }
  void operator()(const protocol::ListTableFoldersRequest& request) { Reply(ListTableFolders(job_, request.location)); }
  void operator()(const protocol::HistoryRequest& request) { Reply(ChangeHistory(job_, request)); }
  void operator()(const protocol::NumberVersionRequest& request) { Reply(NumberVersion(job_, request)); }
  void operator()(const protocol::ReportRequest& request) { Reply(Report(job_, request)); }
  void operator()(const protocol::ProbeStoreRequest& request) { Reply(ProbeStore(job_, request)); }

  void operator()(const protocol::MetadataTextRequest& request) { Reply(MetadataText(job_, request)); }
  void operator()(const protocol::TableFolderRequest& request) { Reply(NewTableFolder(request.place)); }
  void operator()(const protocol::StageTableRequest& request) { Reply(StageTable(request)); }
  void operator()(const protocol::UpdateTableRequest& request) { Reply(UpdateTable(job_, request)); }
  void operator()(const protocol::InspectTableRequest& request) { Reply(InspectTable(job_, request)); }
  void operator()(const protocol::RegisterTableRequest& request) { Reply(RegisterTable(job_, request)); }
  void operator()(const protocol::BlankVersionRequest& request) { Reply(WriteBlankVersion(job_, request)); }
  void operator()(const protocol::LoadRemoteRequest& request) { Reply(LoadRemote(request.entry)); }
  void operator()(const protocol::CreateRemoteRequest& request) { Reply(CreateRemote(request)); }
  void operator()(const protocol::DescribeRemoteRequest& request) { Reply(DescribeRemote(job_, request.version)); }
  void operator()(const protocol::RemoteCommitRequest& request) { Reply(CommitRemotely(job_, request)); }

  void operator()(protocol::LookupRequest& request) { AnswerLookup(job_, channel_, std::move(request)); }
  void operator()(const protocol::BoundsRequest& request) { Reply(BoundsOf(job_, request)); }

  void operator()(const protocol::DigestRequest& request) {
    KeepDigest(job_, request);
    Reply(std::monostate{});
  }

  void operator()(const protocol::FolderRequest& request) {
    const protocol::FolderRequest::Reply contents = DescribeFolder(job_, request.folder);
    if (request.deletes) DeleteFolder(job_, request.folder);
    Reply(contents);
  }

  void operator()(const protocol::EvictRequest& request) {
    Evict(job_, request);
    Reply(std::monostate{});
  }

  void operator()(const protocol::ListFilesRequest& request) {
    Reply(storage::ExpandPattern(job_.engine.store, request.pattern));
  }

  void operator()(const protocol::ReadFileRequest& request) {
    ReadFile(job_, request.url, [&](const Buffer& piece) { channel_.Send(FrameKind::kBytes, piece); });
    channel_.Send(FrameKind::kEnd, std::monostate{});
  }

  void operator()(const protocol::SortRowsRequest& request) {
    SharedMoves moves;
    Reply(SortRows(job_, request, moves));
    if (!request.streams_positions) return;
    moves->ListPositions([&](std::span<const uint64_t> positions) {
      Buffer piece;
      for (const uint64_t position : positions) piece.AppendValue(position);
      channel_.Send(FrameKind::kBytes, piece);
    });
    channel_.Send(FrameKind::kEnd, std::monostate{});
  }

  void operator()(const protocol::ExportRequest& request) {
    ExportFile(job_, request, [&] { return channel_.Receive(); });
    Reply(std::monostate{});
  }

  void operator()(const protocol::DiscardRequest& request) {
    for (const std::string& version : request.committed_versions) job_.engine.hints.Note(version);
    DiscardFiles(job_.engine, request.paths);
    Reply(std::monostate{});
  }

 private:
  // If Send fails, the backend has not learnt of the job's new files, and ~Job must still delete them.
  void Reply(const auto& reply) {
    channel_.Send(FrameKind::kReply, reply);
    job_.KeepNewFiles();
  }

  Job& job_;
  Channel& channel_;
};

}  // namespace

void RunSession(Engine& engine, HangUpWatcher& watcher, Channel channel) noexcept {
  try {
    while (true) {
      auto request = channel.Receive().As<protocol::Request>();
      if (std::holds_alternative<protocol::LookupRequest>(request.body)) {
        channel.SendWithNext(FrameKind::kAccepted);
      } else if (!std::holds_alternative<protocol::DiscardRequest>(request.body)) {
        channel.Send(FrameKind::kAccepted, std::monostate{});
      }
      engine.SetMemoryLimit(request.memory_limit_bytes);
      const storage::UsingKeyring credentials(&request.keyring);
      Job job(engine, request.file_tag, request.temp_file_limit_bytes);
      const HangUpWatcher::Watch watch(watcher, channel.socket(), job);
      std::visit(RequestHandler(job, channel), request.body);
      engine.database.EvictParquetFooters(engine.FooterBudget());
      PublishCounters(engine);
    }
  } catch (...) {
    try {
      channel.Send(FrameKind::kError, CurrentError());
    } catch (...) {  // NOLINT(bugprone-empty-catch): the backend is gone, and there is nobody else to tell.
    }
  }
}

}  // namespace firn::engine
