#include "postgres/tiering/due_rows.h"

#include "common/text.h"
#include "postgres/buffer/buffer_use.h"
#include "postgres/buffer/buffered_values.h"
#include "postgres/maintenance/flush_worker.h"
#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/table/row_codec.h"

namespace firn {
namespace {

constexpr int kRowsPerDelete = 50'000;

auto IsBefore(Relation table, int64_t cutoff) {
  RangeKey key = TimeKeyOf(table);
  const int attnum = Pg(get_attnum, RelationGetRelid(table), ToServerText(key.column));
  return [key = std::move(key), attnum, cutoff](TupleTableSlot* row) {
    bool is_null = false;
    const Datum time = slot_getattr(row, attnum, &is_null);
    return !is_null && key.FromDatum(time) < cutoff;
  };
}

std::string WhyUnstorable(const TableLayout& layout, TupleTableSlot* row) {
  protocol::Batch batch = protocol::Batch::For(WrittenSchema(layout));
  try {
    AppendRow(layout, row, std::nullopt, batch);
  } catch (const UnstorableRow& error) {
    return error.message + ". " + error.detail;
  }
  return "The row is too large for firn.memory_limit.";
}

}  // namespace

RangeKey TimeKeyOf(Relation table) {
  const SharedLayout layout = LayoutOf(table);
  const std::string& name = layout->options.time_column;
  const Codec& codec = layout->codecs[layout->Find(Pg(get_attnum, layout->relid, ToServerText(name))).value()];
  return {name, codec.base_type, codec.typmod};
}

Pass MoveDueRows(Oid relid, const Cutoff& cutoff, const std::function<void(long)>& after_step) {
  Pass pass;
  DueRows due;
  const auto step = [&] {
    if (!Pg(ConditionalLockRelationOid, relid, AccessShareLock)) return FlushAttempt::kTableIsLocked;
    const OpenRelation table(relid, NoLock);
    const std::optional<int64_t> before = table && IsTiered(table.get()) ? cutoff(table.get()) : std::nullopt;
    if (!before) {
      due.next_block = InvalidBlockNumber;
      return TryToFlush(relid);
    }
    due.is_due = IsBefore(table.get(), *before);
    UseBuffer(*LayoutOf(table.get())).has_marks = true;
    return TryToFlush(relid, &due);
  };
  while (due.next_block != InvalidBlockNumber && pass.attempt == FlushAttempt::kDone) {
    const TimestampTz start = GetCurrentTimestamp();
    InOwnTransaction([&] { pass.attempt = step(); });
    if (due.next_block != InvalidBlockNumber) after_step(TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()));
  }
  pass.rows = due.moved;
  return pass;
}

DueCounts CountDueRows(Relation table, int64_t cutoff) {
  const SharedLayout layout = LayoutOf(table);
  const auto is_due = IsBefore(table, cutoff);
  const TupleSlot slot(RelationGetDescr(table));
  protocol::Batch batch = protocol::Batch::For(WrittenSchema(*layout));
  DueCounts counts;
  ScanHeap(table, GetActiveSnapshot(), HeapScan::kRows, [&](HeapTuple tuple) {
    TupleTableSlot* row = slot.Holding(tuple);
    if (!is_due(row)) return true;
    batch.Truncate(0);
    if (TryAppendRow(*layout, row, batch)) {
      ++counts.waiting;
    } else if (counts.unstorable++ == 0) {
      counts.first_reason = WhyUnstorable(*layout, row);
    }
    return true;
  });
  return counts;
}

bool DeleteExpiredRows(Relation table, int64_t cutoff) {
  const RangeKey key = TimeKeyOf(table);
  const std::string rows = std::format("FROM ONLY {} WHERE {}", QualifiedName(table), key.Compare("<", cutoff));
  const std::string column = SqlIdentifier(key.column);
  const auto last =
      QueryRows(std::format("SELECT {0} {1} ORDER BY {0} OFFSET {2} LIMIT 1", column, rows, kRowsPerDelete));
  if (last.empty()) {
    ExecuteSql("DELETE " + rows);
    return false;
  }
  const int64_t end = key.Convert(ToTextDatum(last[0][0]), TEXTOID);
  // A trigger may keep the rows, and the same ones would come again.
  return std::cmp_greater(ExecuteSql(std::format("DELETE {} AND {}", rows, key.Compare("<=", end))), 0);
}

}  // namespace firn
