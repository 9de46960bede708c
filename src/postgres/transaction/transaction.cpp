#include "postgres/transaction/transaction.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/catalog/locks.h"
#include "postgres/catalog/owner.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/pg/sql.h"
#include "postgres/table/refs.h"
#include "postgres/table/remote_table.h"
#include "postgres/table/statement_context.h"
#include "postgres/transaction/early_versions.h"
#include "postgres/transaction/new_snapshot.h"
#include "postgres/transaction/remote_commit.h"
#include "postgres/transaction/row_fetch.h"

namespace firn {
namespace {

struct TableEntry {
  TableEntry(const TableLayout& layout, std::string branch)
      : uuid(layout.definition.uuid), branch(std::move(branch)), pending(layout.relid) {}

  std::string uuid;  // A table that became a heap table and came back is another Iceberg table.
  std::string branch;
  PendingTable pending;
  std::string branch_id;  // Of the branch that the first change was made to.
  bool must_flush = false;
};

enum class Stage : uint8_t { kRunning, kCommitting, kPreparing };

struct State {
  Stage stage = Stage::kRunning;
  std::multimap<Oid, TableEntry> tables;
  std::vector<std::pair<SubTransactionId, std::string>> new_files;
  std::vector<std::string> garbage;  // Unused whichever way the transaction ends.
  std::vector<std::string> versions_to_hint;
  std::set<CommandId> commands_returning_tids;
  std::set<CommandId> commands_locking_single_rows;
  std::set<Oid> checked_for_removals;
  // Pending deletes name rows of the versions that earlier statements read. At READ COMMITTED no snapshot lasts between
  // statements, so we register one, or VACUUM could delete those versions' files before we commit.
  Snapshot pinned = nullptr;
};

State state;

struct TableCommit {
  Oid relid;
  const TableEntry* entry;
  NewSnapshot snapshot;
};

constexpr int64_t kTinyCommitRows = 100;

[[noreturn]] void RefusePrepare() {
  throw Error(sqlstate::kFeatureNotSupported, "cannot PREPARE a transaction that has changed Iceberg tables", {},
              "Use COMMIT.");
}

[[noreturn]] void RefuseAfterPreCommit(const char* action, const TableLayout& layout) {
  throw Error(sqlstate::kNotInPrerequisiteState,
              std::format("cannot {} Iceberg table {} this late in a commit", action, TableName(layout.relid)),
              "The statement comes from a pre-commit callback that runs after pg_firn's.",
              "List pg_firn first in shared_preload_libraries, so that its callback runs last.");
}

TableEntry& EntryFor(const TableLayout& layout, const std::string& branch) {
  const auto [first, end] = state.tables.equal_range(layout.relid);
  for (auto entry = first; entry != end; ++entry) {
    if (entry->second.uuid == layout.definition.uuid && entry->second.branch == branch) return entry->second;
  }
  return state.tables
      .emplace(std::piecewise_construct, std::forward_as_tuple(layout.relid), std::forward_as_tuple(layout, branch))
      ->second;
}

// The VersionAddress of the snapshot that the entry's changes go on top of.
std::string HeadOf(const TableEntry& entry, const MetadataPointer& pointer) {
  if (entry.branch.empty()) return pointer.metadata_location;
  const auto branch = FindBranch(pointer.metadata_location, entry.branch);
  if (branch && branch->branch_id == entry.branch_id) return OnBranch(pointer.metadata_location, entry.branch);
  throw Error(sqlstate::kUndefinedObject,
              "branch " + Quoted(entry.branch) + " was dropped while this transaction wrote to it",
              branch ? "The present branch of that name is a new one." : "", "Repeat the changes on a new branch.");
}

void Unpin() {
  if (state.pinned == nullptr) return;
  Snapshot pinned = std::exchange(state.pinned, nullptr);
  Pg(UnregisterSnapshotFromOwner, pinned, TopTransactionResourceOwner);
}

// Leaves in `view` the transaction's own rows, and returns its removals of committed rows.
protocol::TableView SplitOffRemovals(protocol::TableView& view) {
  return {.numbered_versions = std::exchange(view.numbered_versions, {}), .hidden = view.hidden};
}

std::optional<TableCommit> WriteFinalFiles(Oid relid, TableEntry& entry) {
  PendingTable& pending = entry.pending;
  const std::vector<protocol::PendingFile> adopted = pending.AdoptedFiles();
  const auto definition =
      pending.HasOwnChanges() || !adopted.empty() || entry.must_flush ? FindDefinition(relid) : std::nullopt;
  const bool commits = definition && definition->uuid == entry.uuid;
  NewSnapshot commit{entry.branch, {}, pending.RemovesCommittedRows(), !adopted.empty()};
  if (commits) {
    const MetadataPointer pointer = NewestPointer(relid);
    protocol::TableView view = pending.ViewBefore(InvalidCommandId, HeadOf(entry, pointer), false);
    view.newest_location = pointer.metadata_location;
    view.refuses_outside_files = pointer.refuses_outside_files();
    const bool truncated = view.metadata_location.empty();
    // Flushes change the files' deletes until we have the commit lock, so ours are written under it.
    if (entry.branch.empty() && WantsBuffer(relid)) commit.flush = {nullptr, SplitOffRemovals(view)};
    commit.files =
        AskEngine(protocol::FinalFilesRequest{std::move(view), definition->schema, pending.copy_on_write_percent()},
                  FileTag())
            .changes;
    commit.files.remove_all = truncated;
  }

  std::set<std::string> added;
  for (const iceberg::DataFile& file : commit.files.added) added.insert(file.path);
  for (const protocol::PendingFile& file : adopted) {
    if (added.erase(file.file.path) > 0) commit.files.adopted.push_back(file.file.path);
  }
  for (const std::string& path : pending.WrittenFiles()) {
    if (added.erase(path) == 0) state.garbage.push_back(path);
  }
  DiscardOnAbort({added.begin(), added.end()});
  if (commit.files.empty() && !commit.flush) return std::nullopt;
  return TableCommit{relid, &entry, std::move(commit)};
}

void SuggestWriteBuffer(Relation relation, const TableCommit& commit) {
  int64_t rows = 0;
  for (const iceberg::DataFile& file : commit.snapshot.files.added)
    rows += file.content == iceberg::Content::kData ? file.record_count : 0;
  if (commit.snapshot.flush || !commit.entry->branch.empty() || relation->rd_rel->relkind != RELKIND_RELATION ||
      rows > kTinyCommitRows || !CountTinyCommit(commit.relid))
    return;
  Tell(LOG_SERVER_ONLY,
       {sqlstate::kSuccessfulCompletion, "Iceberg table " + TableName(commit.relid) + " gets many commits of few rows",
        "Each writes several files.",
        "Give it a write buffer: ALTER TABLE " + QualifiedName(relation) + " SET (write_buffer = true)."});
}

// Returns the new metadata location, or nothing for a remote table, which is committed later.
std::string Publish(TableCommit commit) {
  const OpenRelation relation(commit.relid, AccessShareLock);
  Pg(CheckForSerializableConflictIn, relation.get(), ItemPointer{}, InvalidBlockNumber);
  if (RemoteStates().contains(commit.relid)) {
    QueueRemoteChanges(commit.relid, std::move(commit.snapshot.files));
    return "";
  }
  HeadOf(*commit.entry, LockPointer(commit.relid));  // The branch may have been dropped since the files were written.
  SuggestWriteBuffer(relation.get(), commit);
  std::optional<LatestSnapshot> now;
  if (commit.snapshot.flush) {
    Pg(CommandCounterIncrement);
    UseBuffer(*LayoutOf(relation.get())).NoteFlushAtCommit(commit.relid);
    commit.snapshot.flush->snapshot = now.emplace().get();
  }
  return PublishSnapshot(relation.get(), std::move(commit.snapshot));
}

// `snapshot` is null for all of the transaction's changes.
protocol::TableView ViewAt(const TableLayout& layout, const MetadataPointer& pointer, Snapshot snapshot,
                           const std::string& branch, bool numbered) {
  // After our pre-commit callback the pending changes are also in the newest version, and would be seen twice.
  if (IsPastPreCommit() && HasPendingChanges(layout.relid, /*removals_only=*/false))
    RefuseAfterPreCommit("read", layout);
  if (layout.options.is_remote() && layout.is_registered()) {
    CheckMayReadRemote(layout);
    if (numbered) RemoteStateOf(layout.relid).is_kept = true;
  }
  const std::string base = OnBranch(pointer.metadata_location, branch);
  protocol::TableView view{base};
  if (numbered || state.tables.contains(layout.relid))
    view = EntryFor(layout, branch)
               .pending.ViewBefore(snapshot != nullptr ? snapshot->curcid : InvalidCommandId, base, numbered);
  view.refuses_outside_files = pointer.refuses_outside_files();
  return view;
}

void Pin(Snapshot snapshot) {
  if (state.pinned == nullptr && !IsPastPreCommit())
    state.pinned = Pg(RegisterSnapshotOnOwner, snapshot, TopTransactionResourceOwner);
}

protocol::TableView View(Relation relation, const TableLayout& layout, Snapshot snapshot, const std::string& branch,
                         bool numbered, bool with_tombstones = true) {
  const bool is_mvcc = snapshot != nullptr && IsMVCCSnapshot(snapshot);
  if (is_mvcc) Pg(PredicateLockRelation, relation, snapshot);
  // As in heap, every snapshot sees a materialized view's latest refresh.
  const bool is_versioned = is_mvcc && relation->rd_rel->relkind != RELKIND_MATVIEW;
  const MetadataPointer pointer = VisiblePointer(layout, is_versioned ? snapshot : nullptr).value_or(MetadataPointer{});
  if (numbered && is_mvcc) Pin(snapshot);
  protocol::TableView view = ViewAt(layout, pointer, is_mvcc ? snapshot : nullptr, branch, numbered);
  if (!is_versioned || pointer.metadata_location.empty() || !branch.empty()) return view;
  CheckNoResetSince(layout.relid, snapshot);
  if (with_tombstones && layout.options.write_buffer) view.tombstones = TombstonesOf(layout.relid, snapshot);
  return view;
}

}  // namespace

std::string BranchOf(const TableLayout& layout) { return IsAlteringTable() ? "" : layout.branch; }

bool HasUsedIcebergTables() { return !state.tables.empty() || HasEarlyVersions(); }

void CommitTables(const std::set<Oid>& altered, const std::function<void()>& publish_alterations) {
  // From here on no rows may change, though `publish_alterations` evaluates defaults, which can call any function.
  state.stage = Stage::kCommitting;
  std::vector<TableCommit> commits;
  for (auto& [relid, entry] : state.tables) {
    if (auto commit = WriteFinalFiles(relid, entry)) commits.push_back(*std::move(commit));
  }
  std::set<Oid> changed = altered;
  for (const TableCommit& commit : commits) changed.insert(commit.relid);
  LockAllForCommit(changed);
  publish_alterations();
  for (TableCommit& commit : commits) Publish(std::move(commit));
  NumberEarlyVersions();
}

void FinishPreCommit() {
  state.stage = Stage::kCommitting;
  Unpin();
}

void FinishPrePrepare(bool has_altered_tables) {
  if (has_altered_tables || HasPendingChanges() || !state.new_files.empty()) RefusePrepare();
  state.stage = Stage::kPreparing;
  Unpin();
}

void EndTransaction(bool committed) {
  std::vector<std::string> unused;
  if (!committed) {
    for (auto& [subtransaction, path] : state.new_files) unused.push_back(std::move(path));
    for (const auto& [relid, entry] : state.tables)
      std::ranges::move(entry.pending.WrittenFiles(), std::back_inserter(unused));
    std::erase_if(unused, IsGivenUp);
  }
  std::ranges::move(state.garbage, std::back_inserter(unused));
  std::vector<std::string> versions = committed ? std::move(state.versions_to_hint) : std::vector<std::string>();
  state = {};
  EndBufferUse(committed);
  ForgetLayouts();
  ForgetEarlyVersions();
  ForgetFetchedRows();
  ForgetExternalVersions();
  DiscardFiles(std::move(unused), std::move(versions));
  ForgetRemoteCommits();
}

void RollBackSubtransaction(SubTransactionId subtransaction) {
  for (auto& [relid, entry] : state.tables) entry.pending.RollBackTo(subtransaction);
  while (!state.new_files.empty() && state.new_files.back().first >= subtransaction) {
    state.garbage.push_back(state.new_files.back().second);
    state.new_files.pop_back();
  }
  RollBackBufferUse(subtransaction);
  for (auto& [relid, remote] : RemoteStates()) remote.may_write = false;  // It may have undone DDL.
  state.checked_for_removals.clear();                                     // The rollback may have released rows locks.
  ForgetLayouts();
}

PendingTable& PendingFor(const TableLayout& layout) { return EntryFor(layout, BranchOf(layout)).pending; }

PendingTable& PendingOnMain(const TableLayout& layout) { return EntryFor(layout, "").pending; }

void FlushAtCommit(const TableLayout& layout) { EntryFor(layout, "").must_flush = true; }

bool UsesBuffer(const TableLayout& layout) { return layout.options.write_buffer && BranchOf(layout).empty(); }

bool AlwaysUsesBuffer(Relation table, const TableLayout& layout) {
  return layout.is_tiered() || (IsPublished(table) && UsesBuffer(layout));
}

void CheckBranchExists(const TableLayout& layout) {
  if (layout.missing_branch.empty() || IsAlteringTable()) return;
  throw Error(sqlstate::kUndefinedObject,
              "Iceberg table " + TableName(layout.relid) + " has no branch " + Quoted(layout.missing_branch),
              "firn.branch is set, so writes do not go to main.",
              "Make the branch with firn.create_branch, or RESET firn.branch.");
}

bool IsPastPreCommit() { return state.stage != Stage::kRunning; }

void CheckMayChangeRows(const TableLayout& layout) {
  if (state.stage == Stage::kPreparing) RefusePrepare();
  if (state.stage == Stage::kCommitting) RefuseAfterPreCommit("change rows of", layout);
  CheckBranchExists(layout);
  if (!layout.options.is_remote()) return;
  if (!BranchOf(layout).empty()) CheckNotRemote(layout.relid, "write to a branch of");
  CheckMayWriteRemote(layout);
}

PendingTable& PendingForWrite(const TableLayout& layout) {
  CheckMayChangeRows(layout);
  TableEntry& entry = EntryFor(layout, BranchOf(layout));
  if (!entry.branch.empty() && !entry.pending.HasChanges()) {
    const std::string seen = VisibleLocation(layout, ActiveSnapshotSet() ? GetActiveSnapshot() : nullptr);
    entry.branch_id = FindBranch(seen, entry.branch).value_or(TableRef{}).branch_id;
  }
  return entry.pending;
}

protocol::TableView ViewOf(Relation relation, const TableLayout& layout, Snapshot snapshot, bool numbered) {
  if (layout.external) return {.external = layout.external->version.version};
  return View(relation, layout, snapshot, BranchOf(layout), numbered);
}

protocol::TableView ViewOfFiles(Relation relation, const TableLayout& layout, Snapshot snapshot, bool numbered) {
  return View(relation, layout, snapshot, BranchOf(layout), numbered, /*with_tombstones=*/false);
}

protocol::TableView NewestViewOfFiles(Relation relation, const MetadataPointer& newest, bool numbered) {
  if (numbered && ActiveSnapshotSet()) Pin(GetActiveSnapshot());
  const bool has_entry = numbered || state.tables.contains(RelationGetRelid(relation));
  return ViewAt(*(has_entry ? LayoutOf(relation) : LayoutForRows(relation)), newest, nullptr, "", numbered);
}

protocol::TableView ViewOfBranch(Relation relation, const TableLayout& layout, Snapshot snapshot,
                                 const std::string& branch) {
  return View(relation, layout, snapshot, branch, /*numbered=*/false);
}

void NumberRowsOfMain(Relation relation, const TableLayout& layout, Snapshot snapshot) {
  View(relation, layout, snapshot, "", /*numbered=*/true);
}

std::optional<std::string> FindRefWithRows(const TableLayout& layout, bool with_main) {
  const auto has_rows = [&](const std::string& branch, bool had_rows) {
    const PendingTable& pending = EntryFor(layout, branch).pending;
    return pending.InsertsRows() || (had_rows && !pending.IsTruncated());
  };
  const MetadataPointer pointer = NewestPointer(layout.relid);
  const auto has_buffered_rows = [&] {
    return layout.options.write_buffer && !layout.is_tiered() &&
           HasBufferedRow(OpenRelation(layout.relid, NoLock).get(), SnapshotSelf);
  };
  if (with_main && (has_rows("", pointer.rows > 0) || has_buffered_rows())) return "branch " + Quoted("main");
  for (const TableRef& ref : RefsOf(pointer.metadata_location)) {
    if (ref.is_branch ? has_rows(ref.name, ref.may_have_rows) : ref.may_have_rows) return ref.Description();
  }
  return std::nullopt;
}

uint64_t InsertedRowCount(const TableLayout& layout) {
  return state.tables.contains(layout.relid) ? PendingFor(layout).inserted().next_row() - protocol::kFirstOwnRow : 0;
}

bool HasPendingChanges() {
  return std::ranges::any_of(state.tables, [](const auto& entry) { return entry.second.pending.HasChanges(); });
}

bool HasPendingChanges(Oid relid, bool removals_only) {
  const auto [first, end] = state.tables.equal_range(relid);
  return std::any_of(first, end, [&](auto& entry) {
    return removals_only ? entry.second.pending.RemovesCommittedRows() : entry.second.pending.HasChanges();
  });
}

void CheckHasOnlyAdopted(Oid relid) {
  const auto [first, end] = state.tables.equal_range(relid);
  const BufferUse* buffer = FindBufferUse(relid);
  if (std::any_of(first, end, [](auto& entry) { return entry.second.pending.HasOwnChanges(); }) ||
      (buffer != nullptr && buffer->has_changes()))
    RefuseAfterChanges(relid);
}

void RefuseAfterChanges(Oid relid) {
  throw Error(sqlstate::kNotInPrerequisiteState, "this transaction has changed rows of " + TableName(relid),
              "Those changes become a snapshot when it commits.", "Commit first.");
}

bool HasAdoptedFiles(Oid relid) {
  const auto [first, end] = state.tables.equal_range(relid);
  return std::any_of(first, end, [](auto& entry) { return !entry.second.pending.AdoptedFiles().empty(); });
}

bool MayCommitAdoptedFilesEarly(Oid relid) {
  const auto [first, end] = state.tables.equal_range(relid);
  return HasAdoptedFiles(relid) &&
         std::none_of(first, end, [](auto& entry) { return entry.second.pending.HasOwnRemovals(); });
}

void CommitAdoptedFilesEarly(const TableLayout& layout) {
  const auto [first, end] = state.tables.equal_range(layout.relid);
  for (TableEntry& entry : std::ranges::subrange(first, end) | std::views::values) {
    iceberg::FileChanges changes;
    for (protocol::PendingFile& adopted : entry.pending.AdoptedFiles()) {
      changes.adopted.push_back(adopted.file.path);
      changes.added.push_back(std::move(adopted.file));
    }
    if (changes.empty() || entry.uuid != layout.definition.uuid) continue;
    // One command both hides the pending files and moves the pointer, so that every snapshot sees them once.
    Pg(CommandCounterIncrement);
    entry.pending.HandOverAdoptedFiles(Pg(GetCurrentCommandId, true));
    NewSnapshot draft{.branch = entry.branch, .files = std::move(changes), .adopts_files = true, .is_draft = true};
    NoteEarlyVersion(layout.relid, Publish({layout.relid, &entry, std::move(draft)}));
  }
}

void FinishWrites(CommandId command) {
  for (auto& [relid, entry] : state.tables) {
    InsertedRows& inserted = entry.pending.inserted();
    if (inserted.streaming_command() >= command) inserted.FinishStream();
  }
}

void NoteReturnsTids(CommandId command) { state.commands_returning_tids.insert(command); }

bool ReturnsTids(CommandId command) { return state.commands_returning_tids.contains(command); }

void NoteLocksOnlySingleRows(CommandId command) { state.commands_locking_single_rows.insert(command); }

bool LocksOnlySingleRows(CommandId command) { return state.commands_locking_single_rows.contains(command); }

void DiscardOnAbort(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) state.new_files.emplace_back(GetCurrentSubTransactionId(), path);
  // PREPARE deletes these files, and COMMIT PREPARED would then leave a pointer to nothing.
  if (state.stage == Stage::kPreparing && !paths.empty()) RefusePrepare();
}

void HintAtCommit(Oid relid) {
  // A copy of the database writes to the same folder, and must not lead readers away from the owner's versions.
  if (FindDefinition(relid).value_or(Definition{}).owner == OwnerId())
    state.versions_to_hint.push_back(NewestPointer(relid).metadata_location);
}

void DiscardAtEnd(const std::vector<std::string>& paths) {
  std::ranges::copy(paths, std::back_inserter(state.garbage));
}

void CheckNoConcurrentRemoval(const TableLayout& layout, Snapshot snapshot) {
  if (!UsesBuffer(layout)) CheckNoRemovalSince(layout, snapshot);
}

void CheckNoRemovalSince(const TableLayout& layout, Snapshot snapshot) {
  if (!IsolationUsesXactSnapshot() || state.checked_for_removals.contains(layout.relid)) return;
  if (VisiblePointer(layout, snapshot).value_or(MetadataPointer{}).removals != NewestPointer(layout.relid).removals) {
    throw ConcurrentUpdate("Another transaction has updated or deleted rows of Iceberg table " +
                           TableName(layout.relid) + ".");
  }
  state.checked_for_removals.insert(layout.relid);
}

}  // namespace firn
