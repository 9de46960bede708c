// firn.add_files: Parquet files become part of a table where they are. See docs/files.md.

#include "postgres/catalog/owner.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/files/file_rows.h"
#include "postgres/keys/foreign_keys.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/pg/error_place.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql_function.h"
#include "postgres/replication/publications.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/transaction/row_check.h"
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
  Pg(PreventCommandIfReadOnly, "firn.add_files()");
  if (HasPendingChanges(relid, /*removals_only=*/true)) RefuseAfterChanges(relid);
  const SharedLayout layout = LayoutOf(relid);
  const OpenRelation table(relid, NoLock);
  CheckNotTiered(relid, "add files to");
  CheckNotRemote(relid, "add files to");
  if (layout->branch.empty()) {
    CheckNotPublished(relid, "add files to");
    CheckBreaksNoForeignKey(table.get(), "add files to", /*adds_rows=*/true, /*removes_rows=*/false);
  }
  PendingTable& pending = PendingForWrite(*layout);
  const std::string base = OnBranch(NewestPointer(relid).metadata_location, layout->branch);
  protocol::AddFilesRequest request{base, std::move(urls)};
  for (const protocol::PendingFile& earlier : pending.AdoptedFiles()) request.pending.push_back(earlier.file.path);
  auto added = AskEngine(std::move(request), FileTag());
  if (added.files.empty()) return Int64GetDatum(0);

  DiscardOnAbort(added.draft.new_files);
  CheckNewRows(table.get(), OnBranch(added.draft.metadata_location, layout->branch), base);
  std::erase_if(added.draft.new_files,
                [&](const std::string& path) { return std::ranges::count(added.copies, path) > 0; });
  DiscardFiles(added.draft.new_files);
  if (!added.copies.empty()) {
    Tell(NOTICE, {sqlstate::kSuccessfulCompletion, "files that other engines would misread are copied, not adopted",
                  added.why_copied, "Adding such a file again would add its rows again."});
  }
  int64_t rows = 0;
  for (const iceberg::DataFile& file : added.files) rows += file.record_count;
  // The files wait for the commit like inserted rows, so that no lock is held which another insert needs.
  Pg(CheckForSerializableConflictIn, table.get(), ItemPointer{}, InvalidBlockNumber);
  Pg(CommandCounterIncrement);
  const CommandId command = Pg(GetCurrentCommandId, true);
  ExpectUncheckedRows(table.get(), *layout, command);
  PendingForWrite(*layout).Adopt(std::move(added.files), command);
  Pg(CommandCounterIncrement);
  CheckUncheckedRows(command);
  return Int64GetDatum(rows);
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(add_files, AddFiles)
