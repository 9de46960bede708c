#include "postgres/keys/key_changes.h"

#include "postgres/buffer/buffer_heap.h"
#include "postgres/keys/index_key.h"
#include "postgres/transaction/row_fetch.h"
#include "postgres/types/decode.h"

extern "C" {
#include "utils/datum.h"
}

namespace firn {

KeyChanges KeyChanges::Of(Relation table, const SharedLayout& layout, ItemPointerData old, TupleTableSlot* next) {
  if (!HasKey(table)) return {};
  const auto indexes = IndexesOf(table);
  const bool is_buffered = IsBufferedRow(*layout, old);
  const std::optional<FullRow> in_file = is_buffered ? std::nullopt : FetchAnyRow(layout, ToRowNumber(old).value());
  Pg(slot_getallattrs, next);
  static const auto* const scratch = new OwnedContext();
  MemoryContextReset(scratch->get());
  const InContext scope(scratch->get());
  HeapTuple buffered = is_buffered ? CopyTuple(table, old) : nullptr;
  if (!in_file && buffered == nullptr) return {true, true};
  TupleTableSlot* decoded =
      in_file ? Pg(MakeSingleTupleTableSlot, Pg(CreateTupleDescCopy, RelationGetDescr(table)), &TTSOpsVirtual)
              : nullptr;

  const auto differs = [&](AttrNumber attnum) {
    if (IsScaleField(attnum)) return false;
    for (const AttrNumber field : {attnum, ScaleFieldOf(attnum)}) {
      if (const std::optional<size_t> column = in_file ? layout->Find(field) : std::nullopt)
        DecodeField(layout->codecs[*column], in_file->batch->columns[*column], in_file->index, decoded);
    }
    bool was_null = in_file && decoded->tts_isnull[attnum - 1];
    const Datum before =
        in_file ? decoded->tts_values[attnum - 1] : heap_getattr(buffered, attnum, RelationGetDescr(table), &was_null);
    if (was_null || next->tts_isnull[attnum - 1]) return was_null != next->tts_isnull[attnum - 1];
    const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), attnum - 1);
    return !datum_image_eq(before, next->tts_values[attnum - 1], attribute.attbyval, attribute.attlen);
  };
  KeyChanges changes;
  for (const IndexKey& key : indexes->all) {
    if (!key.is_unique) continue;
    for (const AttrNumber attnum : key.attnums) {
      if (!Pg(differs, attnum)) continue;
      changes.any = true;
      changes.referenced |= bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber,
                                          Pg(RelationGetIndexAttrBitmap, table, INDEX_ATTR_BITMAP_KEY));
    }
  }
  return changes;
}

}  // namespace firn
