#include "postgres/executor/backend_calls.h"

#include "postgres/types/encode.h"

namespace firn {
namespace {

// A row with the types of the expression's Vars.
TupleTableSlot* SlotForArguments(EState* state, const Expr* expression, size_t count) {
  TupleDesc row = Pg(CreateTemplateTupleDesc, static_cast<int>(count));
  AnyNode(expression, [&](Node* node) {
    if (const auto* var = FIRN_AS(Var, node))
      TupleDescInitEntry(row, var->varattno, nullptr, var->vartype, var->vartypmod, 0);
    return false;
  });
  return Pg(ExecInitExtraTupleSlot, state, row, &TTSOpsVirtual);
}

}  // namespace

BackendCalls::BackendCalls(PlanState* node, const EnginePlan& plan, List* expressions,
                           const std::vector<SharedLayout>& layouts)
    : context_(Pg(CreateExprContext, node->state)) {
  for (ExprState* expression : Each<ExprState>(expressions)) {
    const CallSpec& call = plan.calls.at(functions_.size());
    functions_.push_back({expression, RowMaker(call.arguments, layouts, CurrentMemoryContext),
                          SlotForArguments(node->state, expression->expr, call.arguments.size()),
                          Codec::ForEngine(call.result_type, -1, CurrentMemoryContext)});
  }
}

protocol::Batch BackendCalls::Answer(const protocol::Call& call) {
  const Function& function = functions_.at(call.expression);
  function.maker.Check(call.arguments);
  protocol::Batch answer{call.arguments.rows, {protocol::Column::For(function.result.type)}};
  context_->ecxt_outertuple = function.arguments;
  const InContext scope(context_->ecxt_per_tuple_memory);
  Pg([&] {
    for (size_t row = 0; row < answer.rows; ++row) {
      CHECK_FOR_INTERRUPTS();
      function.maker.Store(call.arguments, row, function.arguments);
      bool is_null = false;
      const Datum value = ExecEvalExpr(function.expression, context_, &is_null);
      if (is_null) {
        answer.columns[0].AppendNull();
      } else {
        EncodeValue(function.result, value, /*clamp=*/false, answer.columns[0]);
      }
      ResetExprContext(context_);
    }
  });
  computed_ += static_cast<int64_t>(answer.rows);
  return answer;
}

}  // namespace firn
