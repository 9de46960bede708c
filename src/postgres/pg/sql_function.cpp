#include "postgres/pg/sql_function.h"

namespace firn {

Datum Call::Argument(int index) const {
  if (!IsNull(index)) return call_->args[index].value;
  throw Error(sqlstate::kNullValueNotAllowed, std::format("argument {} of {}() cannot be NULL", index + 1,
                                                          ToUtf8(Pg(get_func_name, call_->flinfo->fn_oid))));
}

Datum Call::ReturnRows(const std::vector<std::vector<Value>>& rows) const {
  Pg(InitMaterializedSRF, call_, bits32{0});
  const auto* result = reinterpret_cast<ReturnSetInfo*>(call_->resultinfo);
  const AttInMetadata* inputs = Pg(TupleDescGetAttInMetadata, result->setDesc);
  const OwnedContext scratch;
  for (const std::vector<Value>& row : rows) {
    MemoryContextReset(scratch.get());
    const InContext scope(scratch.get());
    std::vector<Datum> values(result->setDesc->natts);
    const auto nulls = std::make_unique<bool[]>(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const Value& value = row.at(i);
      nulls[i] = std::holds_alternative<std::monostate>(value);
      if (const auto* text = std::get_if<std::string>(&value)) {
        values[i] = Pg(InputFunctionCall, &inputs->attinfuncs[i], ToServerText(*text), inputs->attioparams[i], -1);
      } else if (!nulls[i]) {
        values[i] = std::holds_alternative<bool>(value) ? BoolGetDatum(std::get<bool>(value))
                                                        : Int64GetDatum(std::get<int64_t>(value));
      }
    }
    Pg(tuplestore_putvalues, result->setResult, result->setDesc, values.data(), nulls.get());
  }
  return 0;
}

}  // namespace firn
