#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "postgres/pg/support.h"
#include "protocol/maintenance_messages.h"

namespace firn {

// A call of one of our SQL functions.
class Call {
 public:
  using Value = protocol::ReportRequest::Value;

  explicit Call(FunctionCallInfo call) : call_(call) {}

  // These throw Error for NULL.
  Datum Argument(int index) const;
  Oid Table(int index) const { return DatumGetObjectId(Argument(index)); }
  std::string Text(int index) const { return TextOf(Argument(index)); }
  int64_t Number(int index) const { return DatumGetInt64(Argument(index)); }
  Oid TypeOf(int index) const { return Pg(get_fn_expr_argtype, call_->flinfo, index); }
  // Whether it is a procedure that may end transactions.
  bool MayCommit() const {
    return call_->context != nullptr && IsA(call_->context, CallContext) &&
           !reinterpret_cast<CallContext*>(call_->context)->atomic;
  }
  bool IsNull(int index) const { return call_->args[index].isnull; }

  Datum ReturnNull() const {
    call_->isnull = true;
    return 0;
  }

  // For a function that returns a table. Text goes through the input function of its column.
  Datum ReturnRows(const std::vector<std::vector<Value>>& rows) const;

 private:
  FunctionCallInfo call_;
};

// Exports `Datum body(const Call&)` to SQL as firn_NAME. Use it outside any namespace.
#define FIRN_SQL_FUNCTION(name, body)                                   \
  extern "C" {                                                          \
  PG_FUNCTION_INFO_V1(firn_##name);                                     \
  Datum firn_##name(PG_FUNCTION_ARGS) {                                 \
    return firn::Enter([&] { return firn::body(firn::Call(fcinfo)); }); \
  }                                                                     \
  }

}  // namespace firn
