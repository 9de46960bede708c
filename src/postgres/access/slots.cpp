// Rows from files are not heap tuples, so a table's slots are virtual. But ON CONFLICT, foreign keys and a
// subscription's worker ask a slot for its row's xmin, and the worker expects a copy to keep its TID.

#include "postgres/access/callbacks.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/pg/versions/heap.h"
#include "postgres/pg/versions/tables.h"
#include "postgres/table/row_codec.h"

extern "C" {
#include "replication/logicalworker.h"
}

namespace firn {
namespace {

// RETURNING is evaluated right after each removal, so the last one is all that it can ask about.
struct {
  Oid table = InvalidOid;
  ItemPointerData tid{};
  TransactionId remover = InvalidTransactionId;
} last_removal;

TransactionId RemoverOf(TupleTableSlot* slot) {
  const bool is_last = slot->tts_tableOid == last_removal.table && ItemPointerEquals(&slot->tts_tid, &last_removal.tid);
  return is_last && TransactionIdIsCurrentTransactionId(last_removal.remover) ? last_removal.remover
                                                                              : InvalidTransactionId;
}

bool NeedsSystemColumns(Relation table) {
  return HasHeap(table) || table->rd_rel->relhasindex || table->rd_rel->relhastriggers || IsLogicalWorker();
}

// A buffered row has its own. A row in a file is as a frozen one, unless this transaction has written it.
Datum SystemColumnOf(TupleTableSlot* slot, int attnum, bool* is_null) {
  const std::optional<uint64_t> row = ToRowNumber(slot->tts_tid);
  if (!row || !OidIsValid(slot->tts_tableOid)) return TTSOpsVirtual.getsysattr(slot, attnum, is_null);
  return Enter([&] {
    const OpenRelation table(slot->tts_tableOid, NoLock);
    if (HeapTuple tuple = IsHeapTid(table.get(), slot->tts_tid) ? CopyTuple(table.get(), slot->tts_tid) : nullptr) {
      const Datum value = Pg(heap_getsysattr, tuple, attnum, RelationGetDescr(table.get()), is_null);
      heap_freetuple(tuple);
      return value;
    }
    *is_null = false;
    if (attnum == MaxTransactionIdAttributeNumber) return TransactionIdGetDatum(RemoverOf(slot));
    if (attnum != MinTransactionIdAttributeNumber) return Datum{0};
    return TransactionIdGetDatum(*row >= protocol::kFirstOwnRow ? Pg(GetTopTransactionId) : FrozenTransactionId);
  });
}

const TupleTableSlotOps* SlotsWithSystemColumns() {
  static const TupleTableSlotOps operations = [] {
    TupleTableSlotOps changed = TTSOpsVirtual;
    changed.copyslot = [](TupleTableSlot* target, TupleTableSlot* source) {
      TTSOpsVirtual.copyslot(target, source);
      target->tts_tid = source->tts_tid;
      target->tts_tableOid = source->tts_tableOid;
    };
    changed.getsysattr = SystemColumnOf;
    AskXminForOwnRows(changed);
    return changed;
  }();
  return &operations;
}

}  // namespace

void NoteXmaxOfRemovedRow(Relation table, ItemPointerData tid) {
  if (NeedsSystemColumns(table)) last_removal = {RelationGetRelid(table), tid, Pg(GetCurrentTransactionId)};
}

void AddSlotCallbacks(TableAmRoutine& routine) {
  routine.slot_callbacks = [](Relation table) {
    return NeedsSystemColumns(table) ? SlotsWithSystemColumns() : &TTSOpsVirtual;
  };
}

}  // namespace firn
