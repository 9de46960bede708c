#pragma once

#include "postgres/executor/row_maker.h"
#include "protocol/messages.h"

namespace firn {

// Computes a node's EnginePlan::calls for the engine, with PostgreSQL's own executor.
class BackendCalls {
 public:
  // `expressions` has an ExprState for each call. All arguments must outlive it.
  BackendCalls(PlanState* node, const EnginePlan& plan, List* expressions, const std::vector<SharedLayout>& layouts);

  // A row with the result for each row of arguments.
  protocol::Batch Answer(const protocol::Call& call);

  int64_t computed() const { return computed_; }

 private:
  struct Function {
    ExprState* expression;
    RowMaker maker;
    TupleTableSlot* arguments;
    Codec result;
  };

  ExprContext* context_;
  std::vector<Function> functions_;
  int64_t computed_ = 0;
};

}  // namespace firn
