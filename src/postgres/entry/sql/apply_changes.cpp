// firn.apply_changes: upserts and deletes by key, written as equality deletes and inserts. See docs/changing-rows.md.

#include <algorithm>

#include "common/text.h"
#include "postgres/catalog/locks.h"
#include "postgres/ddl/materialized_views.h"
#include "postgres/entry/sql/change_feed.h"
#include "postgres/keys/unchecked_rows.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/row_receiver.h"
#include "postgres/pg/sql.h"
#include "postgres/pg/sql_function.h"
#include "postgres/replication/publications.h"
#include "postgres/table/iceberg_table.h"
#include "postgres/table/row_codec.h"
#include "postgres/transaction/emptying.h"
#include "postgres/transaction/transaction.h"

namespace firn {
namespace {

// What a write that goes round UPDATE and DELETE would ignore, or null.
const char* BypassedFeatureOf(Relation target) {
  if (target->trigdesc != nullptr) return "triggers, foreign keys or deferrable keys";
  if (target->rd_rel->relrowsecurity) return "row security";
  if (target->rd_rules != nullptr) return "rules";
  if (target->rd_rel->relhassubclass) return "child tables";
  return nullptr;
}

void CheckTarget(Relation target) {
  const std::string name = TableName(RelationGetRelid(target));
  if (!IsIceberg(target)) {
    throw Error(sqlstate::kWrongObjectType, name + " is not an Iceberg table", {}, "Use MERGE for other tables.");
  }
  CheckNotMaterializedView(RelationGetRelid(target));
  const char* skipped = BypassedFeatureOf(target);
  if (skipped == nullptr) return;
  throw Error(sqlstate::kFeatureNotSupported,
              std::format("cannot apply changes to table {}, which has {}", name, skipped),
              "firn.apply_changes does not read the rows that it replaces.", "Use MERGE.");
}

// Takes the rows of ChangeFeed's query, and streams their keys to equality delete files.
class KeyReceiver {
 public:
  KeyReceiver(const ChangeFeed& feed, const TableLayout& target, const std::string& deletes_from) : feed_(feed) {
    keys_.name = target.name;
    keys_.options.clamp = target.options.clamp;
    for (const size_t column : feed.key_columns()) {
      keys_.definition.schema.push_back(target.schema()[column]);
      keys_.definition.schema.back().required = false;
      keys_.codecs.push_back(target.codecs[column]);
      keys_.codecs.back().number = static_cast<AttrNumber>(keys_.codecs.size());
    }
    stream_ = std::make_unique<WriteStream>(
        protocol::WriteRequest{NewestPointer(target.relid).metadata_location, keys_.schema(),
                               protocol::WriteRequest::Purpose::kEqualityDeletes, deletes_from});
  }

  DestReceiver* destination() { return receiver_.destination(); }
  std::vector<iceberg::DataFile> Finish() { return stream_->Finish(); }
  int64_t key_count() const { return key_count_; }

 private:
  void Add(TupleTableSlot* slot) {
    feed_.CheckOperation(slot);
    AppendRow(keys_, slot, std::nullopt, stream_->batch(), keys_.options.clamp);
    stream_->SendIfFull();
    ++key_count_;
  }

  const ChangeFeed& feed_;
  TableLayout keys_;
  std::unique_ptr<WriteStream> stream_;
  int64_t key_count_ = 0;
  RowReceiver receiver_{[this](TupleTableSlot* slot) { Add(slot); }};
};

int64_t ApplyChanges(Oid target_id, Oid source_id, const ChangeFeed::Names& names) {
  Pg(PreventCommandIfReadOnly, "firn.apply_changes()");
  CheckPrivilege(target_id, ACL_DELETE);
  const OpenRelation target(target_id, RowExclusiveLock);
  const OpenRelation source(source_id, AccessShareLock);
  if (!target || !source) throw Error(sqlstate::kUndefinedObject, "a table given to firn.apply_changes does not exist");
  CheckTarget(target.get());
  const SharedLayout layout = LayoutOf(target.get());
  CheckNotTiered(target_id, "apply changes to");
  if (layout->branch.empty()) CheckNotPublished(target_id, "apply changes to");
  const ChangeFeed feed(target.get(), *layout, source.get(), names);

  LockRows(target_id, /*exclusive=*/true, /*wait=*/true);
  Snapshot snapshot = IsolationUsesXactSnapshot() ? GetActiveSnapshot() : nullptr;
  CheckNoRemovalSince(*layout, snapshot);
  if (UsesBuffer(*layout)) {
    TakeOverBufferedRows(target.get(), layout);
  } else {
    CheckNoRowsMoved(*layout);
  }
  KeyReceiver keys(feed, *layout, ViewOf(target.get(), *layout, snapshot, /*numbered=*/false).metadata_location);
  PendingTable& pending = PendingForWrite(*layout);
  const uint64_t own_rows_end = pending.inserted().next_row();
  // The new rows come before the deletes of those that they replace, so keys are checked only after both.
  const CommandId command = Pg(GetCurrentCommandId, true);
  ExpectUncheckedRows(target.get(), *layout, command, /*covers_later=*/true);
  Pg(CommandCounterIncrement);
  ExecuteSql(feed.Sql(), keys.destination());
  pending.AddEqualityDeletes(keys.Finish(), own_rows_end, Pg(GetCurrentCommandId, true));
  Pg(CommandCounterIncrement);
  CheckUncheckedRows(command);
  return keys.key_count();
}

ChangeFeed::Names NamesFrom(const Call& call) {
  Datum* keys = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  Pg([&] { deconstruct_array_builtin(DatumGetArrayTypeP(call.Argument(2)), TEXTOID, &keys, &nulls, &count); });
  ChangeFeed::Names names{.operation = call.Text(3)};
  for (int i = 0; i < count; ++i) names.keys.push_back(nulls[i] ? "" : TextOf(keys[i]));
  if (!call.IsNull(4)) names.order = call.Text(4);
  return names;
}

Datum CallApplyChanges(const Call& call) {
  if (call.IsNull(0) || call.IsNull(1) || call.IsNull(2) || call.IsNull(3)) {
    throw Error(sqlstate::kNullValueNotAllowed, "firn.apply_changes needs a target, a source, keys and op_column", {},
                "Only order_by may be NULL.");
  }
  return Int64GetDatum(ApplyChanges(call.Table(0), call.Table(1), NamesFrom(call)));
}

}  // namespace
}  // namespace firn

FIRN_SQL_FUNCTION(apply_changes, CallApplyChanges)
