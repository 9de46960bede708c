// What the update to 0.3 needs and SQL cannot do. The script drops these functions again, but every CREATE EXTENSION
// runs it, so they stay in the library.

#include "postgres/catalog/unpublishable.h"
#include "postgres/pg/sql_function.h"

namespace firn {
namespace {

Datum TurnIntoView(const Call& call) {
  TurnIntoMaterializedView(call.Table(0), call.Text(1));
  return 0;
}

Datum CreateReserved(const Call& call) {
  CreateTableWithReservedOid(call.Text(0), call.Table(1));
  return 0;
}

}  // namespace

}  // namespace firn

FIRN_SQL_FUNCTION(turn_into_materialized_view, TurnIntoView)
FIRN_SQL_FUNCTION(create_table_with_reserved_oid, CreateReserved)
