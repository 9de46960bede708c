#pragma once

// Constraints, privileges and the access method's callbacks. These functions throw.

#include "postgres/pg/support.h"

namespace firn {

// The planner drops columns from GROUP BY that a key makes redundant. Later versions go by the indexes that our hook
// has left it, and earlier ones by the catalog.
constexpr bool kGroupByTrustsPrimaryKey = PG_VERSION_NUM < 180000;

// Whether the column is NOT NULL, and the existing rows have been checked for it.
bool IsProvenNotNull(TupleDesc attributes, int index);

// Whether there is a CHECK constraint or a generated column.
bool ComputesForEachRow(const TupleConstr& constraints);

// The condition over range table entry 1, in terms of stored columns. Null if it is not enforced.
Expr* EnforcedCondition(Relation table, const ConstrCheck& check);

// Whether the current user may vacuum the table in their own right.
bool MayMaintain(Oid relid);

void CheckPermissions(const PlannedStmt* statement);

// `columns` are offset by FirstLowInvalidHeapAttributeNumber.
void CheckInsertPermission(ParseState* parser, ParseNamespaceItem* table, Bitmapset* columns);

// Gives the executor a range table of just this table.
void SetRangeTable(EState* state, Oid relid);

// Has these slots tell by their xmin whether a row is of the current transaction.
void AskXminForOwnRows(TupleTableSlotOps& operations);

// For pg_stat_all_tables: one sequential scan, which read that many rows.
void CountSequentialScan(Relation relation, int64_t rows);

// Takes the arguments of scan_analyze_next_block after the scan, and returns how many blocks they stand for.
#if PG_VERSION_NUM >= 170000
double TakeSampledBlocks(ReadStream* stream);
#else
inline double TakeSampledBlocks(BlockNumber /*block*/, BufferAccessStrategy /*strategy*/) { return 1; }
#endif

// Has `routine` begin a bitmap scan's next page as heap does, where that is a callback of its own.
inline void UseHeapsBitmapPages([[maybe_unused]] TableAmRoutine& routine) {
#if PG_VERSION_NUM < 180000
  routine.scan_bitmap_next_block = GetHeapamTableAmRoutine()->scan_bitmap_next_block;
#endif
}

// The flag without which a bitmap scan may skip a page, and return rows of NULLs for it.
#if PG_VERSION_NUM >= 170000 && PG_VERSION_NUM < 180000
constexpr uint32 kBitmapScanNeedsTuples = SO_NEED_TUPLES;
#else
constexpr uint32 kBitmapScanNeedsTuples = 0;
#endif

}  // namespace firn
