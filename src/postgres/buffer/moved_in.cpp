#include "postgres/buffer/moved_in.h"

#include <array>

extern "C" {
#include "catalog/index.h"
}

namespace firn {

MovedIn::MovedIn(Relation table) : table_(table), state_(Pg(CreateExecutorState)), slot_(RelationGetDescr(table)) {
  const InContext scope(state_->es_query_cxt);
  Pg([&] {
    indexes_ = makeNode(ResultRelInfo);
    InitResultRelInfo(indexes_, table, 0, nullptr, 0);
    ExecOpenIndices(indexes_, /*speculative=*/false);
  });
}

MovedIn::~MovedIn() {
  if (std::uncaught_exceptions() != exceptions_) return;  // The abort frees it all.
  ExecCloseIndices(indexes_);
  FreeExecutorState(state_);
}

ItemPointerData MovedIn::Insert(HeapTuple row, CommandId command) {
  ExprContext* context = Pg([&] { return GetPerTupleExprContext(state_); });
  ResetExprContext(context);
  const InContext scope(context->ecxt_per_tuple_memory);
  const Uncounted uncounted(table_);
  AsHeap(heap_insert, table_, row, command, HEAP_INSERT_NO_LOGICAL, BulkInsertState{});
  context->ecxt_scantuple = slot_.Holding(row);
  Pg([&] {
    for (int i = 0; i < indexes_->ri_NumIndices; ++i) {
      IndexInfo* info = indexes_->ri_IndexRelationInfo[i];
      if (!info->ii_ReadyForInserts) continue;
      if (info->ii_PredicateState == nullptr) info->ii_PredicateState = ExecPrepareQual(info->ii_Predicate, state_);
      if (!ExecQual(info->ii_PredicateState, context)) continue;
      std::array<Datum, INDEX_MAX_KEYS> values{};
      std::array<bool, INDEX_MAX_KEYS> nulls{};
      FormIndexDatum(info, context->ecxt_scantuple, state_, values.data(), nulls.data());
      index_insert(indexes_->ri_IndexRelationDescs[i], values.data(), nulls.data(), &row->t_self, table_,
                   UNIQUE_CHECK_NO, false, info);
    }
  });
  return row->t_self;
}

}  // namespace firn
