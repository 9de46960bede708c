#include "postgres/pushdown/engine_faults.h"

#include "postgres/client/engine_call.h"
#include "postgres/pushdown/binding.h"

namespace firn {

bool EngineCanPlan(const EnginePlan& plan, List* parameters) {
  // DuckDB compiles a regular expression as it plans, so constant texts get their values.
  std::vector<ParameterValues> values;
  for (const Expr* parameter : Each<Expr>(parameters)) {
    const ParameterSpec& spec = plan.parameters.at(values.size());
    const auto* text = spec == ParameterSpec{{iceberg::Kind::kString}} ? FIRN_AS(Const, parameter) : nullptr;
    values.emplace_back();
    if (text != nullptr) values.back() = ConvertParameter(spec, text->consttype, text->constvalue, text->constisnull);
  }
  std::vector<SharedLayout> layouts;
  layouts.reserve(plan.scans.size());
  for (const ScanSpec& scan : plan.scans) layouts.push_back(LayoutOf(OpenRelation(scan.relid, AccessShareLock).get()));
  protocol::QueryRequest request = BindPlan(plan, layouts, values);
  request.explain = true;
  try {
    AskEngine(std::move(request), {});
    return true;
  } catch (const Error& error) {
    if (error.code != sqlstate::kInternalError) throw;
    LogFallback(error);
    return false;
  }
}

bool AllowsFallback(const Error& error) {
  return error.code == sqlstate::kInternalError || error.code == sqlstate::kOutOfMemory;
}

void LogFallback(const Error& fault) {
  if (fault.code == sqlstate::kOutOfMemory) {
    Tell(LOG, {fault.code, "PostgreSQL runs a query for which the engine has too little memory", fault.detail,
               "The answer is not affected. With a larger firn.memory_limit, it may come sooner."});
    return;
  }
  Tell(LOG, {fault.code, "PostgreSQL runs a query in place of the engine", fault.detail,
             "The answer is not affected. Please report the statement to pg_firn."});
}

}  // namespace firn
