#include "postgres/tiering/range_partitions.h"

#include <algorithm>
#include <limits>

#include "common/text.h"
#include "postgres/pg/pg_class.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"

extern "C" {
#include "parser/parse_coerce.h"
#include "parser/parse_utilcmd.h"
#include "utils/partcache.h"
}

namespace firn {
namespace {

// In bits. Dates and timestamps are integers too, whose least and greatest values are -infinity and infinity.
int WidthOf(Oid type) {
  if (type == INT2OID) return 16;
  if (type == INT4OID || type == DATEOID) return 32;
  return 64;
}

RangeKey KeyOf(Relation table) {
  const PartitionKeyData* key = nullptr;  // Remains null for a table that is not partitioned.
  // Loading a partition key folds the constants in its expressions, which may call the owner's functions.
  AsOwner(RelationGetRelid(table), [&] { key = Pg(RelationGetPartitionKey, table); });
  if (key == nullptr || key->strategy != PARTITION_STRATEGY_RANGE) {
    throw Error(sqlstate::kWrongObjectType,
                "table " + TableName(RelationGetRelid(table)) + " is not partitioned by range", {},
                "Name the parent of range partitions, or move the rows with DELETE ... RETURNING.");
  }
  int32 typmod = key->parttypmod[0];
  const Oid type = Pg(getBaseTypeAndTypmod, key->parttypid[0], &typmod);
  const std::initializer_list<Oid> types = {INT2OID, INT4OID, INT8OID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID};
  if (key->partnatts != 1 || key->partattrs[0] == InvalidAttrNumber || std::ranges::count(types, type) == 0 ||
      key->partopfamily[0] != Pg(lookup_type_cache, type, TYPECACHE_BTREE_OPFAMILY)->btree_opf) {
    throw Error(sqlstate::kFeatureNotSupported,
                "cannot archive by the partition key of table " + TableName(RelationGetRelid(table)),
                "The key must be one column: a date, a timestamp or an integer.",
                "Move each partition with INSERT ... SELECT and DROP TABLE in one transaction.");
  }
  return {NameOf(*TupleDescAttr(table->rd_att, key->partattrs[0] - 1)), type, typmod};
}

PartitionBoundSpec* BoundOf(Oid partition) {
  return Pg([&] {
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partition));
    char* stored = TextDatumGetCString(SysCacheGetAttrNotNull(RELOID, tuple, Anum_pg_class_relpartbound));
    ReleaseSysCache(tuple);
    return static_cast<PartitionBoundSpec*>(stringToNode(stored));
  });
}

int64_t ValueOf(const RangeKey& key, const List* bound) {
  const auto* datum = static_cast<PartitionRangeDatum*>(linitial(bound));
  if (datum->kind == PARTITION_RANGE_DATUM_VALUE)
    return key.FromDatum(reinterpret_cast<Const*>(datum->value)->constvalue);
  return datum->kind == PARTITION_RANGE_DATUM_MINVALUE ? key.Least() : std::numeric_limits<int64_t>::max();
}

// During DETACH PARTITION CONCURRENTLY, find_inheritance_children omits the partition, yet DROP TABLE of its parent
// still drops it. Its rows would be lost without being copied.
void CheckNoPendingDetach(Oid parent) {
  bool is_pending = false;
  Pg(find_inheritance_children_extended, parent, false, NoLock, &is_pending, static_cast<TransactionId*>(nullptr));
  if (!is_pending) return;
  throw Error(sqlstate::kNotInPrerequisiteState, "a partition of table " + TableName(parent) + " is being detached", {},
              "Wait for that, or complete it with ALTER TABLE ... DETACH PARTITION ... FINALIZE.");
}

}  // namespace

int64_t RangeKey::FromDatum(Datum value) const {
  if (WidthOf(type) == 16) return DatumGetInt16(value);
  if (WidthOf(type) == 32) return DatumGetInt32(value);
  return DatumGetInt64(value);
}

Datum RangeKey::ToDatum(int64_t value) const { return Int64GetDatum(value); }

int64_t RangeKey::Least() const { return std::numeric_limits<int64_t>::min() >> (64 - WidthOf(type)); }

int64_t RangeKey::Convert(Datum value, Oid value_type) const {
  Node* cast = Pg([&] {
    Const* given = makeConst(value_type, -1, get_typcollation(value_type), get_typlen(value_type), value, false,
                             get_typbyval(value_type));
    const bool is_text = TypeCategory(value_type) == TYPCATEGORY_STRING;
    return coerce_to_target_type(nullptr, AsNode(given), value_type, type, typmod,
                                 is_text ? COERCION_EXPLICIT : COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
  });
  if (cast == nullptr) {
    throw Error(sqlstate::kDatatypeMismatch,
                "a value of type " + TypeNameOf(value_type) + " cannot bound column " + Quoted(column), {},
                "Give a value of type " + TypeNameOf(type) + ".");
  }
  const Expr* result = Pg(evaluate_expr, reinterpret_cast<Expr*>(cast), type, -1, Oid{InvalidOid});
  return FromDatum(reinterpret_cast<const Const*>(result)->constvalue);
}

std::string RangeKey::Text(int64_t value) const {
  Oid output = InvalidOid;
  bool is_varlena = false;
  // Other DateStyles print a time zone's abbreviation, which may read back as another instant. ISO prints the offset.
  const AtExit restore([style = std::exchange(DateStyle, USE_ISO_DATES)] { DateStyle = style; });
  Pg(getTypeOutputInfo, type, &output, &is_varlena);
  return Pg(OidOutputFunctionCall, output, ToDatum(value));
}

std::string RangeKey::Compare(const char* symbol, int64_t value) const {
  return std::format("{} OPERATOR(pg_catalog.{}) CAST({} AS {})", SqlIdentifier(column), symbol,
                     SqlLiteral(Text(value)), QualifiedTypeName(type, -1));
}

RangePartitions RangePartitions::Of(Oid parent) {
  const OpenRelation table(parent, AccessShareLock);
  if (!table) throw Error(sqlstate::kUndefinedTable, "the partitioned table does not exist", {}, "Name one that does.");
  RangePartitions partitions{parent, KeyOf(table.get())};
  CheckNoPendingDetach(parent);
  for (const Oid child : EachOid(Pg(find_inheritance_children, parent, NoLock))) {
    const PartitionBoundSpec* bound = BoundOf(child);
    if (bound->is_default) {
      partitions.default_partition = child;
    } else {
      partitions.ranges.push_back(
          {child, ValueOf(partitions.key, bound->lowerdatums), ValueOf(partitions.key, bound->upperdatums)});
    }
  }
  std::ranges::sort(partitions.ranges, {}, &RangePartition::to);
  return partitions;
}

const RangePartition* RangePartitions::Find(Oid relid) const {
  const auto found = std::ranges::find(ranges, relid, &RangePartition::relid);
  return found == ranges.end() ? nullptr : &*found;
}

std::vector<Oid> TreeOf(Oid relid, LOCKMODE lock) {
  if (!OpenRelation(relid, lock)) return {};
  const auto tree = EachOid(Pg(find_all_inheritors, relid, lock, static_cast<List**>(nullptr)));
  std::ranges::for_each(tree, CheckNoPendingDetach);
  return {tree.begin(), tree.end()};
}

std::vector<Oid> LeavesOf(Oid relid, LOCKMODE lock) {
  std::vector<Oid> tree = TreeOf(relid, lock);
  std::erase_if(tree, [](Oid member) { return Pg(get_rel_relkind, member) == RELKIND_PARTITIONED_TABLE; });
  return tree;
}

void SetArchiveBound(const RangePartitions& partitions, Oid archive, int64_t to) {
  const RangeKey& key = partitions.key;
  const auto* statement =
      reinterpret_cast<CreateStmt*>(ParseSql(std::format("CREATE TABLE t PARTITION OF p FOR VALUES FROM ({}) TO ({})",
                                                         SqlLiteral(key.Text(key.Least())), SqlLiteral(key.Text(to))))
                                        ->stmt);
  const OpenRelation parent(partitions.parent, NoLock);
  SetPgClassColumn(archive, Anum_pg_class_relpartbound, Pg([&] {
                     return CStringGetTextDatum(nodeToString(
                         transformPartitionBound(make_parsestate(nullptr), parent.get(), statement->partbound)));
                   }));
  // The default partition's constraint is derived from the other partitions' bounds, and cached in its relcache entry.
  for (const Oid relid : TreeOf(partitions.default_partition, NoLock)) Pg(CacheInvalidateRelcacheByRelid, relid);
  Pg(CacheInvalidateRelcache, parent.get());
  Pg(CommandCounterIncrement);
}

}  // namespace firn
