#include "postgres/keys/key_search.h"

#include <algorithm>

#include "postgres/buffer/buffer_reads.h"
#include "postgres/catalog/locks.h"
#include "postgres/keys/hashed_keys.h"
#include "postgres/transaction/row_fetch.h"
#include "postgres/transaction/transaction.h"
#include "postgres/types/encode.h"

namespace firn {
namespace {

// ON CONFLICT looks for a key, and then the index does so again for its new entry. This is the last request that found
// nothing in a committed version, with only the members that decide that.
Buffer last_vain_request;

iceberg::Predicate ConditionFor(const TableLayout& layout, AttrNumber attnum, const ScanKeyData& key) {
  const size_t column = layout.Find(attnum).value();
  const iceberg::FieldId field = layout.schema()[column].id;
  if ((key.sk_flags & SK_ISNULL) != 0) return {iceberg::Predicate::Op::kIsNull, field};
  try {
    return {iceberg::Predicate::Op::kIn, field, {ToLiteral(layout.codecs[column], key.sk_argument, /*clamp=*/false)}};
  } catch (const UnstorableValue&) {
    return {iceberg::Predicate::Op::kIn, field};
  }
}

}  // namespace

KeySearch::KeySearch(Relation table, Relation index, std::span<ScanKeyData> keys, Wants wants)
    : table_(table),
      index_(index),
      keys_(keys),
      wants_(wants),
      layout_(LayoutForRows(table)),
      indexes_(IndexesOf(table)),
      key_(indexes_->Find(RelationGetRelid(index))),
      pointer_(NewestPointer(layout_->relid)) {
  if (wants == Wants::kKeyOnly) attnums_ = key_.attnums;
  if (wants == Wants::kWholeRows) std::ranges::transform(layout_->codecs, std::back_inserter(attnums_), &Codec::number);
}

protocol::LookupRequest KeySearch::Request() const {
  const bool is_whole = wants_ == Wants::kWholeRows;
  protocol::LookupRequest request{.view = NewestViewOfFiles(table_, pointer_, /*numbered=*/is_whole),
                                  .columns = FieldsOf(*layout_, attnums_),
                                  .with_number = is_whole,
                                  .with_lineage = is_whole && layout_->has_lineage()};
  for (const ScanKeyData& key : keys_) {
    const AttrNumber attnum = key_.columns.at(key.sk_attno - 1).plain;
    if (attnum != InvalidAttrNumber) request.conditions.push_back(ConditionFor(*layout_, attnum, key));
  }
  return request;
}

void KeySearch::Start() {
  next_ = 0;
  protocol::LookupRequest request = Request();
  if (key_.IsHashed() && keys_.size() == key_.columns.size()) {
    KeyValues wanted;
    for (const ScanKeyData& key : keys_) {
      wanted.values.at(key.sk_attno - 1) = key.sk_argument;
      wanted.nulls.at(key.sk_attno - 1) = (key.sk_flags & SK_ISNULL) != 0;
    }
    found_ = LookUpByHash(table_, index_, wanted, std::move(request));
    return;
  }
  if (HasPendingChanges(layout_->relid, /*removals_only=*/false)) {
    found_ = LookUp(layout_->relid, std::move(request));
    return;
  }
  Buffer question = protocol::Encode(request.conditions);
  question.Append(pointer_.metadata_location);
  found_ = question.view() == last_vain_request.view() ? LookupResult{} : LookUp(layout_->relid, std::move(request));
  if (found_->reply.rows.rows == 0) last_vain_request = std::move(question);
}

bool KeySearch::HasKey(const KeyValues& row) const {
  return std::ranges::all_of(keys_, [&](ScanKeyData& key) {
    const bool wants_null = (key.sk_flags & SK_ISNULL) != 0;
    const bool is_null = row.nulls.at(key.sk_attno - 1);
    if (wants_null || is_null) return wants_null == is_null;
    return DatumGetBool(
        Pg(FunctionCall2Coll, &key.sk_func, key.sk_collation, row.values.at(key.sk_attno - 1), key.sk_argument));
  });
}

std::optional<TransactionId> KeySearch::RemoverOf(Place place) {
  if (!UsesBuffer(*layout_)) return InvalidTransactionId;
  // A large statement removes rows without tombstones, so this waits for it.
  if (!HoldsSomeRowsLock(layout_->relid)) LockSomeRows(layout_->relid, /*wait=*/true);
  const RowMarks marks(layout_->relid, AccessShareLock);
  SnapshotData dirty{};
  InitDirtySnapshot(dirty);
  if (const std::optional<RowMark> tombstone = FindTombstone(marks, place, &dirty))
    return TransactionIdIsValid(tombstone->running_writer) ? std::optional(tombstone->running_writer) : std::nullopt;
  if (!IsCopy(marks, place, SnapshotSelf)) return InvalidTransactionId;
  passed_copies_.push_back(place);
  return std::nullopt;
}

std::optional<KeySearch::Match> KeySearch::Next() {
  while (true) {
    CheckForInterrupts();
    if (!found_) Start();
    protocol::Batch& rows = found_.value().reply.rows;
    if (next_ == rows.rows) {
      if (!found_->rest || !found_->rest->ReceiveBatch(rows)) {
        found_->rest = nullptr;
        return std::nullopt;
      }
      next_ = 0;
    }
    const size_t row = next_++;
    if (!maker_) maker_.emplace(table_, index_, layout_, attnums_);
    const KeyValues* values = maker_->Of(rows, row);
    if (values == nullptr || !HasKey(*values)) continue;
    const std::optional<TransactionId> remover = RemoverOf(PlaceAt(rows, row));
    has_passed_row_ |= !remover;
    if (!remover) continue;
    // A flush removes the tombstones that it applies, so their absence counts only in the same version.
    if (MetadataPointer newest = NewestPointer(layout_->relid);
        newest.metadata_location != pointer_.metadata_location) {
      pointer_ = std::move(newest);
      has_restarted_ = true;
      found_.reset();
      continue;
    }
    if (wants_ == Wants::kWholeRows) {
      protocol::Batch whole = rows.Slice(row, 1);
      DropPlaces(whole);
      maker_->slot()->tts_tid = ToTid(*layout_, whole.columns[attnums_.size()].At<uint64_t>(0));
      RememberRows(layout_, std::move(whole));
    }
    return Match{maker_->slot(), *remover};
  }
}

// A flush that only removes the originals of copies makes no new version.
bool KeySearch::IsCurrent() const {
  const auto is_still_copy = [&](Place place) {
    return IsCopy(RowMarks(layout_->relid, AccessShareLock), place, SnapshotSelf);
  };
  return !has_restarted_ && std::ranges::all_of(passed_copies_, is_still_copy) &&
         NewestPointer(layout_->relid).metadata_location == pointer_.metadata_location;
}

}  // namespace firn
