#include "postgres/tiering/common_owner.h"

#include <algorithm>

#include "common/text.h"
#include "postgres/pg/support.h"
#include "postgres/table/as_owner.h"

extern "C" {
#include "catalog/pg_index.h"
#include "catalog/pg_partitioned_table.h"
}

namespace firn {
namespace {

// Whether a column of a catalog row is not NULL. Asking the relcache instead would fold the constants in the
// expressions that it loads, and so call the owner's functions.
bool IsNotNull(int cache, Oid key, AttrNumber column) {
  return Pg([&] {
    HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(key));
    if (tuple == nullptr) return false;
    bool is_null = false;
    SysCacheGetAttr(cache, tuple, column, &is_null);
    ReleaseSysCache(tuple);
    return !is_null;
  });
}

bool MayHoldDomain(Oid type) {
  const Oid element = Pg(get_element_type, type);
  const char kind = Pg(get_typtype, OidIsValid(element) ? element : type);
  return type >= FirstNormalObjectId && kind != TYPTYPE_BASE && kind != TYPTYPE_ENUM;
}

// Whether the table has any expression that a move might evaluate. One that calls only built-in functions counts too,
// since some of those run any query. Column defaults do not count: a move gives every column a value.
bool HasExpressions(Relation table) {
  const TupleConstr* constraints = table->rd_att->constr;
  if (constraints != nullptr && constraints->num_check > 0) return true;
  if (table->rd_rules != nullptr || Pg(RelationGetStatExtList, table) != NIL) return true;
  if (IsNotNull(PARTRELID, RelationGetRelid(table), Anum_pg_partitioned_table_partexprs)) return true;
  for (int i = 0; i < table->rd_att->natts; ++i) {
    const FormData_pg_attribute& column = *TupleDescAttr(table->rd_att, i);
    if (!column.attisdropped && (column.attgenerated != 0 || MayHoldDomain(column.atttypid))) return true;
  }
  return std::ranges::any_of(EachOid(Pg(RelationGetIndexList, table)), [](Oid index) {
    return IsNotNull(INDEXRELID, index, Anum_pg_index_indexprs) || IsNotNull(INDEXRELID, index, Anum_pg_index_indpred);
  });
}

void CheckOwnerGainsNothing(Oid relid, Oid role) {
  if (Pg(has_privs_of_role, OwnerOf(relid), role) || !HasExpressions(OpenRelation(relid, AccessShareLock).get()))
    return;
  const std::string name = Quoted(ToUtf8(Pg(GetUserNameFromId, role, false)));
  throw Error(sqlstate::kInsufficientPrivilege,
              "cannot evaluate the expressions of table " + TableName(relid) + " as role " + name,
              "The tables have different owners, and this one's owner would gain that role's privileges.",
              "Give the parent, its default partition and the archive one owner, with ALTER TABLE ... OWNER TO.");
}

}  // namespace

void AsCommonOwner(Oid parent, Oid archive, const std::function<void()>& work) {
  const Oid owner = OwnerOf(parent);
  const Oid role = Pg(has_privs_of_role, owner, OwnerOf(archive)) ? owner : GetUserId();
  for (const Oid relid : {parent, archive}) CheckOwnerGainsNothing(relid, role);
  const bool bypasses_row_security = Pg(has_bypassrls_privilege, GetUserId());
  AsRoleOn(archive, role, [&] {
    // FORCE ROW LEVEL SECURITY would hide rows from the owner that the caller may move.
    Oid user = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&user, &context);
    if (bypasses_row_security) SetUserIdAndSecContext(user, context | SECURITY_NOFORCE_RLS);
    work();
  });
}

void CheckDefaultPartitionsOwner(const RangePartitions& partitions) {
  for (const Oid relid : TreeOf(partitions.default_partition, AccessShareLock))
    CheckOwnerGainsNothing(relid, GetUserId());
}

}  // namespace firn
