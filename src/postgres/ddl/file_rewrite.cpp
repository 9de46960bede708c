#include "postgres/ddl/file_rewrite.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "postgres/buffer/buffer_storage.h"
#include "postgres/buffer/moved_in.h"
#include "postgres/client/engine_call.h"
#include "postgres/ddl/rewrite.h"
#include "postgres/keys/foreign_keys.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/settings/settings.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/row_codec.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// Raises the error of a default that no row of the table could hold. There may be only buffered rows, which get it too.
void CheckDefaultsAreStorable(const TableLayout& layout, const std::vector<AttrNumber>& attnums, TupleTableSlot* row) {
  Pg(ExecStoreAllNullTuple, row);
  FillColumns(attnums, row);
  protocol::Batch batch = protocol::Batch::For(WrittenSchema(layout));
  AppendRow(layout, row, std::nullopt, batch);
}

void CopyFiles(Relation table, const SharedLayout& layout, const std::vector<AttrNumber>& attnums,
               TupleTableSlot* row) {
  const LatestSnapshot now;
  const auto call = StartQuery(FullRowQuery(*layout, ViewOfBranch(table, *layout, now.get(), ""), /*numbered=*/false));
  const CommandId command = Pg(GetCurrentCommandId, true);
  ExpectUncheckedRows(table, *layout, command);
  GiveUpFiles(*layout);
  const OwnedContext scratch;
  AsOwner(layout->relid, [&] {
    MovedIn heap(table);
    for (protocol::Batch batch; call->ReceiveBatch(batch);) {
      for (size_t i = 0; i < batch.rows; ++i) {
        MemoryContextReset(scratch.get());
        const InContext scope(scratch.get());
        FullRow{&batch, i}.Store(*layout, row);
        FillColumns(attnums, row);
        try {
          PendingOnMain(*layout).Insert(layout, row, std::nullopt, command, /*number_is_kept=*/false);
        } catch (const UnstorableRow&) {
          if (!layout->is_tiered()) throw;
          heap.Insert(Pg(ExecCopySlotHeapTuple, row), command);
        }
      }
    }
  });
  FinishWrites(command);
  Pg(CommandCounterIncrement);
  CheckUncheckedRows(command);
}

}  // namespace

bool MayRewriteFiles(Oid relid) {
  return IsRewriteAllowed() || (IsTiered(relid) && !FindRefWithRows(*LayoutOf(relid), /*with_main=*/true));
}

std::string RewriteHint(Oid relid) {
  const Datum bytes = Int64GetDatum(NewestPointer(relid).bytes);
  return "SET firn.allow_rewrite = on to rewrite its " +
         TextOf(Pg([&] { return DirectFunctionCall1(pg_size_pretty, bytes); })) +
         " of data files, under an exclusive lock. Or in one transaction: ADD COLUMN a plain new column, fill it with "
         "UPDATE, DROP COLUMN the old one if there is one, and RENAME COLUMN the new one.";
}

void CheckOnlyMainHasRows(const TableLayout& layout) {
  const auto ref = FindRefWithRows(layout, /*with_main=*/false);
  if (!ref) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "cannot rewrite the rows of " + *ref + " of Iceberg table " + TableName(layout.relid),
              "A rewrite changes main alone.", "Drop it first.");
}

void GiveUpFiles(const TableLayout& layout) {
  CheckNotRemote(layout.relid, "rewrite the files of");  // It would drop what others commit meanwhile.
  PendingOnMain(layout).Truncate(Pg(GetCurrentCommandId, true));
  ResetMarks(layout);
}

std::vector<AttrNumber> ColumnsToFill(const TableLayout& layout, TupleDesc attributes) {
  std::vector<AttrNumber> attnums;
  const std::optional<Definition> stored = FindDefinition(layout.relid);
  for (size_t i = 0; stored && i < layout.column_count(); ++i) {
    if (std::cmp_less_equal(layout.schema()[i].id, stored->attnums.size())) continue;
    const AttrNumber attnum = layout.codecs[i].number;
    bool is_null = false;
    const Datum value = Pg(getmissingattr, attributes, int{attnum}, &is_null);
    if (!is_null && !ToInitialDefault(layout, i, value)) attnums.push_back(attnum);
  }
  if (!attnums.empty() && !MayRewriteFiles(layout.relid)) attnums.clear();
  return attnums;
}

void FillColumns(const std::vector<AttrNumber>& attnums, TupleTableSlot* row) {
  for (const AttrNumber attnum : attnums)
    row->tts_values[attnum - 1] =
        Pg(getmissingattr, row->tts_tupleDescriptor, int{attnum}, &row->tts_isnull[attnum - 1]);
}

void FillNewColumns(Oid relid) {
  const OpenRelation table(relid, NoLock);
  const SharedLayout layout = DeriveLayout(table.get(), RelationGetDescr(table.get()));
  const std::vector<AttrNumber> attnums = ColumnsToFill(*layout, RelationGetDescr(table.get()));
  if (attnums.empty() || !FindRefWithRows(*layout, /*with_main=*/true)) return;
  CheckOnlyMainHasRows(*layout);
  TupleTableSlot* row = Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopyConstr, table->rd_att), &TTSOpsVirtual);
  if (!layout->is_tiered()) CheckDefaultsAreStorable(*layout, attnums, row);
  Pg(CommandCounterIncrement);
  CopyFiles(table.get(), layout, attnums, row);
  NoteRewrite(relid, {.kind = TableRewrite::Kind::kRewritesFiles});
  ForgetLayouts();
  // PostgreSQL has checked these by a query, which saw NULL in the files' rows.
  CheckForeignKeysAgain(table.get(), attnums);
}

}  // namespace firn
