// firn.add_files: Parquet files become part of a table where they are. See docs/files.md.

#include "postgres/catalog/owner.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/files/file_rows.h"
#include "postgres/pg/error_place.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/early_commit.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

Datum AddFiles(const Call& call) {
  const Oid relid = call.Table(0);
  CheckMayRead(call.Text(1));
  CheckPrivilege(relid, ACL_INSERT);
  CheckNoRowSecurity(relid);
  LockIcebergTable(relid, RowExclusiveLock);
  CheckNotMaterializedView(relid);
  std::vector<std::string> urls = ListFiles(call.Text(1));
  const ErrorPlace place(urls.size() == 1 ? "file" : "a file of",
                         ToServerText(urls.size() == 1 ? urls[0] : call.Text(1)));
  const EarlyCommit commit(relid, /*only_adds=*/true);
  const SharedLayout layout = LayoutOf(relid);
  CheckBranchExists(*layout);
  auto added =
      AskEngine(protocol::AddFilesRequest{OnBranch(commit.base(), layout->branch), std::move(urls)}, FileTag());
  if (added.rows > 0) {
    added.version.adds_outside_files = true;
    DiscardOnAbort(added.version.new_files);
    commit.CheckRows(added.version, layout->branch);
    commit.Publish(added.version, /*removed_rows=*/false);
  }
  return Int64GetDatum(added.rows);
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(add_files, AddFiles)
