#include "postgres/transaction/remote_commit.h"

#include "common/text.h"
#include "common/url.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/table/remote_table.h"

namespace firn {
namespace {

std::map<Oid, iceberg::FileChanges> remote_changes;
std::vector<std::string> given_up_folders;

struct RemoteCommit {
  Oid relid;
  std::string folder;
  protocol::RemoteCommitRequest request;
};

std::optional<RemoteCommit> PrepareRemoteCommit(Oid relid, const RemoteState& state) {
  const std::optional<MetadataPointer> stored = FindPointer(relid, SnapshotSelf);
  if (!stored) return std::nullopt;  // It has been dropped.
  protocol::RemoteCommitRequest request{state.entry, state.base, stored->metadata_location,
                                        std::move(remote_changes[relid])};
  if (request.draft.empty() && request.changes.empty()) return std::nullopt;
  if (state.is_move) request.staging_branch = std::format("firn-move-{}-{}", OwnerId(), relid);
  MetadataPointer size = state.pointer;
  for (const iceberg::DataFile& file : request.changes.added) {
    size.rows += file.content == iceberg::Content::kData ? file.record_count : 0;
    size.bytes += file.bytes;
  }
  ClearRemotePointer(relid, size.rows, size.bytes);
  return RemoteCommit{relid, FindDefinition(relid).value().folder, std::move(request)};
}

// A client that took this for an ordinary failure would repeat the transaction, and could double its rows.
Error OutcomeUnknown(const std::string& message, const Error& cause) {
  return {sqlstate::kTransactionResolutionUnknown, message,
          Sentence(cause.message) + (cause.detail.empty() ? "" : " " + cause.detail) +
              " The transaction's changes to tables of PostgreSQL are rolled back.",
          "Look at the catalog's tables before you repeat it."};
}

void SendRemoteCommit(const RemoteCommit& commit) {
  const std::string tag = FileTag();
  given_up_folders.push_back(commit.folder);
  protocol::RemoteCommitRequest::Reply outcome;
  try {
    outcome = AskEngine(commit.request, tag);
  } catch (...) {  // A cancel, or the end of the engine.
    outcome = {CaughtError(), /*is_in_doubt=*/true};
  }
  const std::string& branch = commit.request.staging_branch;
  if (!outcome.failure) {
    if (!branch.empty() && outcome.snapshot_id != 0) RecordStagedMove(commit.relid, {branch, outcome.snapshot_id});
    return;
  }
  if (!outcome.is_in_doubt) given_up_folders.pop_back();
  if (!outcome.is_in_doubt || !branch.empty()) throw *std::move(outcome.failure);
  const protocol::CatalogEntry& entry = commit.request.entry;
  throw OutcomeUnknown("the commit to the catalog's table " + Quoted(entry.name_space + "." + entry.name) +
                           " may or may not have been made",
                       *outcome.failure);
}

}  // namespace

void QueueRemoteChanges(Oid relid, iceberg::FileChanges changes) { remote_changes[relid] = std::move(changes); }

void CommitRemoteTables() {
  std::vector<RemoteCommit> commits;
  for (const auto& [relid, state] : RemoteStates()) {
    if (auto commit = state.is_kept || state.is_written ? PrepareRemoteCommit(relid, state) : std::nullopt)
      commits.push_back(*std::move(commit));
  }
  if (commits.empty()) return;
  // PostgreSQL would check this only after we have committed.
  Pg(PreCommit_CheckForSerializationFailure);
  std::vector<std::string> done;
  for (const RemoteCommit& commit : commits) {
    try {
      SendRemoteCommit(commit);
    } catch (const Error& error) {
      if (done.empty()) throw;
      throw OutcomeUnknown("the transaction has committed to " + SomeOf(done) + ", but not to all of its tables",
                           error);
    }
    done.push_back(TableName(commit.relid));
  }
}

bool IsGivenUp(const std::string& path) {
  return std::ranges::any_of(given_up_folders, [&](const std::string& folder) { return IsInside(path, folder); });
}

void ForgetRemoteCommits() {
  remote_changes.clear();
  given_up_folders.clear();
  ForgetRemoteStates();
}

}  // namespace firn
