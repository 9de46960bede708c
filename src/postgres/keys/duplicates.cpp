#include "postgres/keys/duplicates.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/buffer/buffer_heap.h"
#include "postgres/buffer/buffer_reads.h"
#include "postgres/client/engine_call.h"
#include "postgres/keys/unique_insert.h"
#include "postgres/pg/latest_snapshot.h"
#include "postgres/table/as_owner.h"
#include "postgres/table/versions.h"
#include "postgres/transaction/transaction.h"

extern "C" {
#include "access/itup.h"
#include "access/nbtree.h"
}

namespace firn {
namespace {

// Sorts keys as the index would, so that equal ones meet.
class KeySorter {
 public:
  KeySorter(Relation table, Relation index, const IndexKey& key) : index_(index), key_(key) {
    sort_ = Pg(tuplesort_begin_index_btree, table, index, /*enforceUnique=*/false, false, maintenance_work_mem,
               SortCoordinate{}, TUPLESORT_NONE);
  }

  void Add(const KeyValues* row) {
    if (row == nullptr || row->IsDistinctFromAll(key_)) return;
    KeyValues entry = *row;
    std::ranges::fill(std::span(entry.nulls).subspan(key_.columns.size()), true);  // Its included columns.
    ItemPointerData tid;  // The sort expects each to be different.
    ItemPointerSet(&tid, count_ / MaxOffsetNumber, count_ % MaxOffsetNumber + 1);
    ++count_;
    Pg(tuplesort_putindextuplevalues, sort_, index_, &tid, entry.values.data(), entry.nulls.data());
  }

  void Finish(const std::function<void(const KeyValues&)>& refuse) {
    Pg(tuplesort_performsort, sort_);
    const std::array<OwnedContext, 2> memories;  // Of a key and of the one before.
    KeyValues previous;
    for (uint64_t i = 0; i < count_; ++i) {
      CheckForInterrupts();
      MemoryContextReset(memories[i % 2].get());
      const InContext scope(memories[i % 2].get());
      KeyValues next;
      Pg([&] {
        index_deform_tuple(CopyIndexTuple(tuplesort_getindextuple(sort_, true)), RelationGetDescr(index_),
                           next.values.data(), next.nulls.data());
      });
      if (i > 0 && Pg([&] { return AreEqual(previous, next); })) refuse(next);
      previous = next;
    }
    Pg(tuplesort_end, sort_);
  }

 private:
  bool AreEqual(const KeyValues& a, const KeyValues& b) const {
    for (size_t i = 0; i < key_.columns.size(); ++i) {
      if (a.nulls[i] != b.nulls[i]) return false;
      FmgrInfo* compare = index_getprocinfo(index_, static_cast<AttrNumber>(i + 1), BTORDER_PROC);
      if (!a.nulls[i] &&
          DatumGetInt32(FunctionCall2Coll(compare, key_.columns[i].collation, a.values[i], b.values[i])) != 0)
        return false;
    }
    return true;
  }

  Relation index_;
  const IndexKey& key_;
  Tuplesortstate* sort_;
  uint64_t count_ = 0;
};

class DuplicateSearch {
 public:
  DuplicateSearch(Relation table, Relation index, const CheckedRows& rows, Snapshot snapshot)
      : table_(table),
        index_(index),
        rows_(rows),
        snapshot_(snapshot),
        layout_(LayoutOf(table)),
        indexes_(IndexesOf(table)),
        key_(indexes_->Find(RelationGetRelid(index))),
        all_{ViewOfBranch(table, *layout_, snapshot, rows.branch), FieldsOf(*layout_, key_.attnums)} {
    for (size_t i = 0; i < all_.columns.size(); ++i) {
      all_.columns[i].name = std::format("c{}", i);
      if (std::ranges::count(key_.columns, key_.attnums[i], &IndexKey::Column::plain) > 0)
        plain_.push_back(all_.columns[i].name);
    }
  }

  void Run(const std::function<void(const KeyValues&)>& refuse) {
    const protocol::TableView& view = all_.view;
    const bool has_files = !view.files.empty() || !view.rows.empty() || !view.metadata_location.empty();
    const bool has_buffer = rows_.branch.empty() && HasHeap(table_);
    const bool is_narrowed = has_files && !plain_.empty() && (!has_buffer || SendsBufferedRows());
    protocol::Batch batch;
    if (is_narrowed && !StartQuery(Request(Suspects() + " LIMIT 1"))->ReceiveBatch(batch)) return;

    std::string sql = std::format("SELECT {}TRUE FROM {}('0') r", ListOfColumns(), protocol::kScanFunction);
    if (is_narrowed) sql += std::format(" SEMI JOIN ({}) s ON {}", Suspects(), HaveSameKey("s"));
    const auto call = has_files ? StartQuery(Request(sql)) : nullptr;  // With the caller's credentials.
    KeySorter sorter(table_, index_, key_);
    AsOwner(layout_->relid, [&] {
      KeyMaker maker(table_, index_, layout_, key_.attnums);
      while (call && call->ReceiveBatch(batch)) {
        for (size_t row = 0; row < batch.rows; ++row) sorter.Add(maker.Of(batch, row));
      }
      if (!has_buffer || is_narrowed) return;
      ForEachBufferedRow(table_, snapshot_, [&](HeapTuple tuple) {
        sorter.Add(maker.Of(tuple));
        return true;
      });
    });
    sorter.Finish(refuse);
  }

 private:
  // False if they are too many, or may be rows that Iceberg cannot hold. The backend then sorts all rows.
  bool SendsBufferedRows() {
    if (layout_->is_tiered()) return false;
    protocol::TableView view = all_.view;
    int64_t budget = BufferedRowsBudget() / 3;
    if (!AddBufferedRows(table_, *layout_, snapshot_, key_.attnums, budget, view)) return false;
    all_.view = std::move(view);
    return true;
  }

  // A join with the new rows lets the engine skip most of a large table, but only adds work if they are most of it.
  bool JoinsNewRows() const {
    if (rows_.among != CheckedRows::Among::kOwn) return rows_.among == CheckedRows::Among::kChanged;
    return std::cmp_less(InsertedRowCount(*layout_), NewestPointer(layout_->relid).rows);
  }

  std::string ListOfColumns() const {
    std::string list;
    for (const iceberg::Field& column : all_.columns) list += "r." + column.name + ", ";
    return list;
  }

  std::string HaveSameKey(const char* alias) const {
    std::vector<std::string> tests;
    tests.reserve(plain_.size());
    for (const std::string& column : plain_)
      tests.push_back(
          std::format("r.{0} {1} {2}.{0}", column, key_.nulls_are_equal ? "IS NOT DISTINCT FROM" : "=", alias));
    return Join(tests, " AND ");
  }

  // The values of the plain columns that more than one row has.
  std::string Suspects() const {
    std::string sql = std::format("SELECT {} FROM {}('1') r", Join(plain_, ", "), protocol::kScanFunction);
    if (JoinsNewRows()) sql += std::format(" SEMI JOIN {}('2') n ON {}", protocol::kScanFunction, HaveSameKey("n"));
    if (!key_.nulls_are_equal) sql += " WHERE " + Join(plain_, " IS NOT NULL AND ") + " IS NOT NULL";
    return sql + " GROUP BY ALL HAVING count(*) > 1";
  }

  protocol::QueryRequest Request(std::string sql) const {
    protocol::QueryRequest request{.sql = std::move(sql), .scans = {all_, all_, all_}};
    protocol::TableScan& new_rows = request.scans[2];
    if (rows_.among == CheckedRows::Among::kChanged) {
      new_rows.changed_since = rows_.before;
      new_rows.view.rows.clear();
    } else {
      new_rows.view.metadata_location.clear();
    }
    return request;
  }

  Relation table_;
  Relation index_;
  const CheckedRows& rows_;
  Snapshot snapshot_;
  const SharedLayout layout_;
  const std::shared_ptr<const TableIndexes> indexes_;
  const IndexKey& key_;
  protocol::TableScan all_;
  std::vector<std::string> plain_;  // Names among its columns.
};

}  // namespace

void FindDuplicateKey(Relation table, Relation index, const CheckedRows& rows,
                      const std::function<void(const KeyValues&)>& refuse) {
  const LatestSnapshot now(kWithRunningCommand);
  DuplicateSearch(table, index, rows, now.get()).Run(refuse);
}

void CheckKeys(Relation table, const CheckedRows& rows) {
  const auto indexes = IndexesOf(table);
  // A moved pointer comes with the commit lock, under which nobody may wait for a row.
  const bool may_wait = rows.among == CheckedRows::Among::kOwn && rows.branch.empty() && HasHeap(table);
  for (const IndexKey& key : indexes->all) {
    if (!key.is_unique || !key.is_ready) continue;
    const OpenRelation index(key.id, AccessShareLock);
    for (bool has_waited = true; std::exchange(has_waited, false);) {
      FindDuplicateKey(table, index.get(), rows, [&](const KeyValues& values) {
        has_waited = has_waited || (may_wait && WaitForRemoverOfKey(table, index.get(), values));
        if (!has_waited) RefuseDuplicateKey(table, index.get(), values);
      });
    }
  }
}

void CheckKeysSince(Relation table, const std::string& before, const std::string& branch) {
  CheckKeys(table, {branch, CheckedRows::Among::kChanged, OnBranch(before, branch)});
}

}  // namespace firn
