// The functions that describe a table. See docs/functions.md.

#include "common/url.h"
#include "iceberg/values/version_address.h"
#include "postgres/buffer/flush_request.h"
#include "postgres/catalog/owner.h"
#include "postgres/client/engine_call.h"
#include "postgres/maintenance/steps.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/early_commit.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

using Kind = protocol::ReportRequest::Kind;

// Bounds and paths reveal data.
void CheckMaySee(Oid relid) {
  CheckPrivilege(relid, ACL_SELECT);
  CheckNoRowSecurity(relid);
}

// A program that has called firn.add_files expects those files, and their snapshot, in what it asks next. Writing that
// snapshot now costs the commit lock for the rest of the transaction.
std::string LocationToDescribe(const TableLayout& layout, bool is_history) {
  const bool commits_early = MayCommitAdoptedFilesEarly(layout.relid) && !IsPastPreCommit();
  // A program that notes the current snapshot, to come back to it, expects it to have every row.
  const bool is_flushed =
      (is_history || commits_early) && UsesBuffer(layout) && !IsolationUsesXactSnapshot() && RequestFlush(layout.relid);
  if (!commits_early)
    return is_flushed ? NewestPointer(layout.relid).metadata_location : VisibleLocation(layout, GetActiveSnapshot());
  const EarlyCommit lock(layout.relid, EarlyCommit::Scope::kAddsRows);
  CommitAdoptedFilesEarly(layout);
  return NewestPointer(layout.relid).metadata_location;
}

template <Kind kKind>
Datum Report(const Call& call) {
  const Oid relid = call.Table(0);
  CheckMaySee(relid);
  LockIcebergTable(relid, AccessShareLock);
  const SharedLayout layout = LayoutOf(relid);
  const std::string address = OnBranch(LocationToDescribe(*layout, kKind == Kind::kSnapshots || kKind == Kind::kRefs),
                                       kKind == Kind::kProblems ? "" : layout->branch);
  if (address.empty()) return call.ReturnRows({});
  return call.ReturnRows(
      AskEngine(protocol::ReportRequest{kKind, address, NewestPointer(relid).refuses_outside_files()}, {}));
}

// The views must outlast a table that is locked, dropped, damaged or in a catalog that is down. So they take no lock,
// and have no row for it.
Datum RowsOrNotice(const Call& call, const std::function<protocol::ReportRequest::Reply()>& find_rows) {
  protocol::ReportRequest::Reply rows;
  try {
    rows = find_rows();
  } catch (const Error& error) {
    Notice(error.message, error.detail);
  }
  return call.ReturnRows(rows);
}

Datum Summary(const Call& call) {
  const auto pointer = FindPointer(call.Table(0), GetActiveSnapshot());
  if (!pointer || IsRemote(call.Table(0))) return call.ReturnRows({});
  CheckMaySee(call.Table(0));
  return RowsOrNotice(call, [&] {
    return AskEngine(
        protocol::ReportRequest{Kind::kSummary, pointer->metadata_location, pointer->refuses_outside_files()}, {});
  });
}

Datum TableStorage(const Call& call) {
  const auto table = FindDefinition(call.Table(0));
  if (!table || IsRemote(call.Table(0))) return call.ReturnRows({});
  CheckMaySee(call.Table(0));
  const protocol::EndedWriters writers = EndedWritersNow(RecoveryInProgress() ? table->owner : OwnerId());
  Pg(InvalidateCatalogSnapshot);
  const auto pointer = FindPointer(call.Table(0), nullptr);
  if (!pointer) return call.ReturnRows({});
  return RowsOrNotice(call, [&]() -> protocol::ReportRequest::Reply {
    auto found = AskEngine(protocol::StorageRequest{pointer->metadata_location, writers}, {});
    const int64_t waiting = found.orphan_bytes + TakeOutQueued(table->uuid, found.strays);
    int64_t other = found.running_bytes;
    for (const auto& [path, bytes] : found.strays) other += bytes;
    return {{table->folder, found.data_bytes, found.metadata_bytes, found.history_bytes, waiting, other}};
  });
}

// For those who could have these files deleted, or who monitor the server.
Datum DroppedStorage(const Call& call) {
  const bool may_see = Pg(object_ownercheck, DatabaseRelationId, MyDatabaseId, GetUserId()) ||
                       Pg(has_privs_of_role, GetUserId(), ROLE_PG_READ_ALL_STATS);
  return RowsOrNotice(call, [&] {
    protocol::ReportRequest::Reply rows;
    for (const DroppedTable& table : may_see ? AllDroppedTables() : std::vector<DroppedTable>())
      rows.push_back({table.folder, AskEngine(protocol::FolderRequest{table.folder}, {}).bytes});
    return rows;
  });
}

// The metadata of a table that the user may read needs no privilege on paths.
protocol::ReportRequest::Reply LakeReport(Kind kind, const std::string& location) {
  const std::vector<Oid> tables = AllIcebergTables();
  const auto table = std::ranges::find_if(tables, [&](Oid relid) {
    return (location.ends_with(".metadata.json") || iceberg::IsDraft(location)) &&
           IsInside(location, FindDefinition(relid).value_or(Definition{}).folder + "/metadata");
  });
  const bool is_own = table != tables.end() && HasPrivilege(*table, ACL_SELECT);
  if (is_own) {
    CheckNoRowSecurity(*table);
  } else {
    CheckMayRead(location);
  }
  return AskEngine(protocol::ReportRequest{kind, location, is_own}, {});
}

Datum LakeFiles(const Call& call) { return call.ReturnRows(LakeReport(Kind::kLakeFiles, call.Text(0))); }

Datum LakeMetadata(const Call& call) {
  const char* text = ToServerText(std::get<std::string>(LakeReport(Kind::kLakeMetadata, call.Text(0)).at(0).at(0)));
  return Pg([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(text)); });
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(partitions, Report<firn::Kind::kPartitions>)
FIRN_SQL_FUNCTION(files, Report<firn::Kind::kFiles>)
FIRN_SQL_FUNCTION(snapshots, Report<firn::Kind::kSnapshots>)
FIRN_SQL_FUNCTION(refs, Report<firn::Kind::kRefs>)
FIRN_SQL_FUNCTION(check_table, Report<firn::Kind::kProblems>)
FIRN_SQL_FUNCTION(summary, Summary)
FIRN_SQL_FUNCTION(table_storage, TableStorage)
FIRN_SQL_FUNCTION(dropped_storage, DroppedStorage)
FIRN_SQL_FUNCTION(lake_files, LakeFiles)
FIRN_SQL_FUNCTION(lake_metadata, LakeMetadata)
