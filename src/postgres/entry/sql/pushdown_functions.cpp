// The allow-list, for the view firn.pushdown_functions.

#include "postgres/pg/sql_function.h"
#include "postgres/pushdown/allow_list.h"

namespace firn {
namespace {

Datum ListAllowed(const Call& call) {
  std::vector<std::vector<Call::Value>> rows;
  for (const Oid function : AllowedFunctions()) rows.push_back({int64_t{function}, std::monostate{}});
  for (const auto& names : {AllowedAggregates(), AllowedWindowFunctions()}) {
    for (const std::string& name : names) rows.push_back({std::monostate{}, name});
  }
  return call.ReturnRows(rows);
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(allow_list, ListAllowed)
