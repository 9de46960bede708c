#include "postgres/executor/index_conditions.h"

#include <algorithm>
#include <span>

#include "postgres/buffer/buffer_heap.h"
#include "postgres/pushdown/plan_tree.h"

extern "C" {
#include "executor/nodeIndexscan.h"
#include "rewrite/rewriteManip.h"
}

namespace firn {
namespace {

Node* WithoutRelabel(void* expression) {
  const auto* relabel = FIRN_AS(RelabelType, AsNode(expression));
  return AsNode(relabel != nullptr ? relabel->arg : expression);
}

// Rewrites a scan's conditions for one column of its index, as the planner does for an index scan: the column comes
// first, as a Var of INDEX_VAR. Its functions jump on an error.
class ColumnMatcher {
 public:
  // `expression` is null unless the column is one.
  ColumnMatcher(Relation index, int column, Node* expression)
      : index_(index), column_(column), expression_(expression) {}

  // Null if the index cannot test the condition.
  Node* Match(Node* condition) const {
    if (const auto* test = FIRN_AS(NullTest, condition)) {
      if (test->argisrow || !IsColumn(test->arg)) return nullptr;
      auto* copy = static_cast<NullTest*>(copyObjectImpl(test));
      copy->arg = ColumnLike(test->arg);
      return AsNode(copy);
    }
    if (const auto* list = FIRN_AS(ScalarArrayOpExpr, condition)) {
      if (!list->useOr || !Compares(list->args, list->opno, list->inputcollid)) return nullptr;
      auto* copy = static_cast<ScalarArrayOpExpr*>(copyObjectImpl(list));
      linitial(copy->args) = ColumnLike(linitial(list->args));
      return AsNode(copy);
    }
    const auto* comparison = FIRN_AS(OpExpr, condition);
    if (comparison == nullptr || list_length(comparison->args) != 2) return nullptr;
    const bool is_mirrored = IsColumn(lsecond(comparison->args));
    if (is_mirrored ? !OidIsValid(get_commutator(comparison->opno)) : !IsColumn(linitial(comparison->args)))
      return nullptr;
    auto* copy = static_cast<OpExpr*>(copyObjectImpl(comparison));
    if (is_mirrored) CommuteOpExpr(copy);
    if (!Compares(copy->args, copy->opno, copy->inputcollid)) return nullptr;
    set_opfuncid(copy);
    linitial(copy->args) = ColumnLike(linitial(copy->args));
    return AsNode(copy);
  }

 private:
  bool IsColumn(void* operand) const {
    const Node* bare = WithoutRelabel(operand);
    if (expression_ != nullptr) return equal(bare, WithoutRelabel(expression_));
    const auto* var = FIRN_AS(Var, bare);
    return var != nullptr && var->varattno == index_->rd_index->indkey.values[column_];
  }

  bool Compares(List* operands, Oid operator_id, Oid collation) const {
    auto* value = static_cast<Node*>(lsecond(operands));
    const Oid own_collation = index_->rd_indcollation[column_];
    return IsColumn(linitial(operands)) && op_in_opfamily(operator_id, index_->rd_opfamily[column_]) &&
           (!OidIsValid(own_collation) || own_collation == collation) && !contain_var_clause(value) &&
           !contain_volatile_functions(value) && !contain_subplans(value);
  }

  Expr* ColumnLike(const void* operand) const {
    const Node* like = AsNode(operand);
    return &makeVar(INDEX_VAR, static_cast<AttrNumber>(column_ + 1), exprType(like), -1, exprCollation(like), 0)->xpr;
  }

  Relation index_;
  int column_;
  Node* expression_;
};

// In the order of the index's columns, as a B-tree needs them. It jumps on an error.
List* IndexQualsOf(const Scan* scan, Relation index) {
  List* expressions = RelationGetIndexExpressions(index);
  ChangeVarNodes(AsNode(expressions), 1, static_cast<int>(scan->scanrelid), 0);
  List* quals = NIL;
  for (int column = 0, next = 0; column < IndexRelationGetNumberOfKeyAttributes(index); ++column) {
    const bool is_expression = index->rd_index->indkey.values[column] == 0;
    const ColumnMatcher matcher(index, column, is_expression ? AsNode(list_nth(expressions, next++)) : nullptr);
    for (Node* condition : Each<Node>(scan->plan.qual)) {
      if (Node* matched = matcher.Match(condition)) quals = lappend(quals, matched);
    }
  }
  return quals;
}

}  // namespace

IndexConditions::IndexConditions(CustomScanState* node, Oid index) : node_(node) {
  PlanState* state = &node->ss.ps;
  const InContext scope(state->state->es_query_cxt);
  Pg([&] {
    index_ = index_open(index, AccessShareLock);
    context_ = CreateExprContext(state->state);
    ExecIndexBuildScanKeys(state, index_, IndexQualsOf(reinterpret_cast<Scan*>(state->plan), index_),
                           /*isorderby=*/false, &keys_, &key_count_, &runtime_keys_, &runtime_key_count_, nullptr,
                           nullptr);
  });
}

void IndexConditions::Close() const { Pg(index_close, index_, NoLock); }

void IndexConditions::Evaluate() {
  ResetExprContext(context_);
  Pg(ExecIndexEvalRuntimeKeys, context_, runtime_keys_, runtime_key_count_);
}

std::optional<KeyValues> IndexConditions::WholeKey() const {
  KeyValues key;
  for (int column = 0; column < IndexRelationGetNumberOfKeyAttributes(index_); ++column) {
    const auto keys = std::span(keys_, key_count_);
    const auto found = std::ranges::find_if(keys, [&](const ScanKeyData& one) {
      return one.sk_attno == column + 1 && one.sk_strategy == BTEqualStrategyNumber &&
             one.sk_subtype == index_->rd_opcintype[column] && (one.sk_flags & (SK_SEARCHARRAY | SK_SEARCHNULL)) == 0;
    });
    if (found == keys.end()) return std::nullopt;
    key.values.at(column) = found->sk_argument;
    key.nulls.at(column) = (found->sk_flags & SK_ISNULL) != 0;
  }
  return key;
}

bool IndexConditions::AllowOneRowOnly() const {
  if (!index_->rd_index->indisunique || !index_->rd_index->indimmediate) return false;
  int fixed_columns = 0;
  for (const ScanKeyData& key : std::span(keys_, key_count_)) {
    const bool is_equality =
        key.sk_strategy == BTEqualStrategyNumber && (key.sk_flags & (SK_SEARCHARRAY | SK_ISNULL)) == 0;
    if (is_equality && key.sk_attno == fixed_columns + 1) ++fixed_columns;
  }
  return fixed_columns == IndexRelationGetNumberOfKeyAttributes(index_);
}

void IndexConditions::ForEachBufferedRow(const std::function<void(HeapTuple)>& visit) {
  Relation table = node_->ss.ss_currentRelation;
  Snapshot snapshot = node_->ss.ps.state->es_snapshot;
  IndexScanDesc scan = Pg([&] { return index_beginscan(table, index_, snapshot, nullptr, key_count_, 0); });
  Pg(index_rescan, scan, keys_, key_count_, ScanKey{}, 0);
  while (ItemPointer entry = Pg(index_getnext_tid, scan, ForwardScanDirection)) {
    CheckForInterrupts();
    ItemPointerData tid = *entry;
    bool is_dead = false;
    HeapTuple tuple = SearchHotChain(table, &tid, snapshot, /*is_first_call=*/true, &is_dead);
    scan->kill_prior_tuple = is_dead && !scan->xactStartedInRecovery;
    if (tuple != nullptr) visit(tuple);
    if (tuple != nullptr) heap_freetuple(tuple);
  }
  Pg(index_endscan, scan);
}

}  // namespace firn
