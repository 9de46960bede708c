#include "postgres/planner/size_functions.h"

#include "postgres/catalog/records.h"
#include "postgres/pg/sql_function.h"
#include "postgres/planner/own_functions.h"
#include "postgres/table/iceberg_table.h"

extern "C" {
#include "catalog/pg_proc.h"
#include "commands/extension.h"
}

namespace firn {
namespace {

bool IsSizeFunction(Oid function) {
  return function == F_PG_TABLE_SIZE || function == F_PG_TOTAL_RELATION_SIZE ||
         function == F_PG_RELATION_SIZE_REGCLASS || function == F_PG_RELATION_SIZE_REGCLASS_TEXT;
}

// The arguments are the OID of PostgreSQL's size function, the table, and the name of the fork.
std::optional<int64_t> SizeWithIceberg(const Call& call) {
  const Oid builtin = DatumGetObjectId(call.Argument(0));
  if (!IsSizeFunction(builtin))
    throw Error(sqlstate::kInvalidParameterValue, "that is no size function", {}, "Call pg_table_size instead.");
  bool is_null = false;
  const int64_t own = Pg([&, table = call.Argument(1), fork = call.Argument(2)] {
    if (const AclResult right = object_aclcheck(ProcedureRelationId, builtin, GetUserId(), ACL_EXECUTE);
        right != ACLCHECK_OK)
      aclcheck_error(right, OBJECT_FUNCTION, get_func_name(builtin));
    FmgrInfo function;
    fmgr_info(builtin == F_PG_RELATION_SIZE_REGCLASS ? F_PG_RELATION_SIZE_REGCLASS_TEXT : builtin, &function);
    LOCAL_FCINFO(inner, 2);
    InitFunctionCallInfoData(*inner, &function, function.fn_nargs, InvalidOid, nullptr, nullptr);
    inner->args[0] = {table, false};
    inner->args[1] = {fork, false};
    const Datum bytes = FunctionCallInvoke(inner);
    is_null = inner->isnull;
    return DatumGetInt64(bytes);
  });
  if (is_null) return std::nullopt;
  const bool has_files = call.Text(2) == "main" && IsIceberg(call.Table(1));
  return own + (has_files ? FindPointer(call.Table(1), nullptr).value_or(MetadataPointer{}).bytes : 0);
}

Datum RelationSize(const Call& call) {
  const auto bytes = SizeWithIceberg(call);
  return bytes ? Int64GetDatum(*bytes) : call.ReturnNull();
}

}  // namespace

bool IsSizeFunction(const FuncExpr* call) { return IsSizeFunction(call->funcid); }

void RedirectSizeFunction(FuncExpr* call) {
  const Oid ours = FindFirnFunction("relation_size", {OIDOID, REGCLASSOID, TEXTOID});
  // Without the extension, anyone might have made a function of that name.
  if (!OidIsValid(ours) || !OidIsValid(Pg(get_extension_oid, "pg_firn", true))) return;
  Pg([&] {
    if (list_length(call->args) == 1) {
      call->args =
          lappend(call->args, makeConst(TEXTOID, -1, InvalidOid, -1, CStringGetTextDatum("main"), false, false));
    }
    call->args =
        lcons(makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(call->funcid), false, true), call->args);
  });
  call->funcid = ours;
}

}  // namespace firn

FIRN_SQL_FUNCTION(relation_size, RelationSize)
