// The functions that describe a table. See docs/maintenance.md.

#include "common/url.h"
#include "iceberg/values/version_address.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

using Kind = protocol::ReportRequest::Kind;

// Bounds and paths reveal data.
void CheckMaySee(Oid relid) {
  CheckPrivilege(relid, ACL_SELECT);
  CheckNoRowSecurity(relid);
}

template <Kind kKind>
Datum Report(const Call& call) {
  const Oid relid = call.Table(0);
  CheckMaySee(relid);
  LockIcebergTable(relid, AccessShareLock);
  const SharedLayout layout = LayoutOf(relid);
  const std::string address =
      OnBranch(VisibleLocation(*layout, GetActiveSnapshot()), kKind == Kind::kProblems ? "" : layout->branch);
  if (address.empty()) return call.ReturnRows({});
  return call.ReturnRows(
      AskEngine(protocol::ReportRequest{kKind, address, NewestPointer(relid).refuses_outside_files()}, {}));
}

// For firn.tables, which must outlast a table that is locked, dropped or damaged. So it takes no lock.
Datum Summary(const Call& call) {
  const auto pointer = FindPointer(call.Table(0), GetActiveSnapshot());
  if (!pointer) return call.ReturnRows({});
  CheckMaySee(call.Table(0));
  protocol::ReportRequest::Reply rows;
  try {
    rows = AskEngine(
        protocol::ReportRequest{Kind::kSummary, pointer->metadata_location, pointer->refuses_outside_files()}, {});
  } catch (const Error& error) {
    Notice(error.message, error.detail);
  }
  return call.ReturnRows(rows);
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
FIRN_SQL_FUNCTION(lake_files, LakeFiles)
FIRN_SQL_FUNCTION(lake_metadata, LakeMetadata)
