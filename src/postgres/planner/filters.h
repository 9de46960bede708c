#pragma once

#include <string>

#include "postgres/planner/translator.h"

namespace firn {

// A scan's conditions, shared out between the engine and PostgreSQL.
struct Filters {
  std::string from_where;  // The SQL from FROM to the end of WHERE.
  iceberg::Predicate pruning;
  List* local = NIL;  // Expressions, in their order.
};

// `restrictions` are RestrictInfos. Pushed conditions cannot fail, so running them early leaks nothing that
// row security would have hidden.
Filters SplitFilters(Translator& translator, List* restrictions);

}  // namespace firn
