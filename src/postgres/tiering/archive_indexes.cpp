#include "postgres/tiering/archive_indexes.h"

#include <algorithm>
#include <map>

#include "postgres/ddl/sync.h"
#include "postgres/table/dependents.h"
#include "postgres/tiering/archive_checks.h"
#include "postgres/tiering/common_owner.h"

extern "C" {
#include "catalog/index.h"
#include "catalog/partition.h"
#include "parser/parse_utilcmd.h"
}

namespace firn {
namespace {

std::vector<Oid> IndexIdsOf(Oid relid) {
  const auto ids = EachOid(Pg(RelationGetIndexList, OpenRelation(relid, AccessShareLock).get()));
  return {ids.begin(), ids.end()};
}

// For each attribute of `to`, the attnum of its namesake in `from`.
AttrMap* AttributeMap(Oid from, Oid to) {
  const auto numbers = MatchColumns(OpenRelation(from, AccessShareLock).get(), OpenRelation(to, AccessShareLock).get());
  AttrMap* map = Pg(make_attrmap, static_cast<int>(numbers.size()));
  std::ranges::copy(numbers, map->attnums);
  return map;
}

char ConstraintKindOf(Oid index) {
  const Oid constraint = Pg(get_index_constraint, index);
  return OidIsValid(constraint) ? FindConstraint(constraint).value_or(FormData_pg_constraint{}).contype : '\0';
}

// Whether ATTACH PARTITION would take the archive's index for the parent's.
bool CanStandFor(Oid own_id, Oid parents_id, AttrMap* map) {
  const OpenRelation own(own_id, AccessShareLock);
  const OpenRelation parents(parents_id, AccessShareLock);
  if (!own || !parents || !own->rd_index->indisvalid) return false;
  if (const char kind = ConstraintKindOf(parents_id); kind != '\0' && kind != ConstraintKindOf(own_id)) return false;
  return Pg([&] {
    return CompareIndexInfo(BuildIndexInfo(own.get()), BuildIndexInfo(parents.get()), own->rd_indcollation,
                            parents->rd_indcollation, own->rd_opfamily, parents->rd_opfamily, map);
  });
}

// From each index of the archive that has a counterpart on the parent, to that.
std::map<Oid, Oid> PairIndexes(Oid parent, Oid archive) {
  std::map<Oid, Oid> pairs;
  const std::vector<Oid> own = IndexIdsOf(archive);
  if (Pg(get_rel_relispartition, archive)) {
    for (const Oid index : own) {
      if (Pg(get_rel_relispartition, index)) pairs[index] = Pg(get_partition_parent, index, false);
    }
    return pairs;
  }
  AttrMap* map = AttributeMap(archive, parent);
  AsCommonOwner(parent, archive, [&] {
    for (const Oid parents : IndexIdsOf(parent)) {
      const auto match = std::ranges::find_if(
          own, [&](Oid index) { return !pairs.contains(index) && CanStandFor(index, parents, map); });
      if (match != own.end()) pairs[*match] = parents;
    }
  });
  return pairs;
}

std::vector<Oid> MissingIndexes(Oid parent, Oid archive) {
  std::vector<Oid> missing = IndexIdsOf(parent);
  for (const auto& [own, parents] : PairIndexes(parent, archive)) std::erase(missing, parents);
  return missing;
}

}  // namespace

bool LacksParentsIndexes(Oid parent, Oid archive) { return !MissingIndexes(parent, archive).empty(); }

void CopyIndexes(Oid parent, Oid archive) {
  const std::vector<Oid> missing = MissingIndexes(parent, archive);
  AttrMap* map = AttributeMap(archive, parent);
  AsCommonOwner(parent, archive, [&] {
    for (const Oid id : missing) {
      const OpenRelation index(id, AccessShareLock);
      Pg([&] {
        IndexStmt* statement = generateClonedIndexStmt(nullptr, index.get(), map, nullptr);
        // As in ATTACH PARTITION, the owner needs no CREATE privilege on the schema.
        DefineIndex(archive, statement, InvalidOid, InvalidOid, InvalidOid, -1, /*is_alter_table=*/true,
                    /*check_rights=*/false, /*check_not_in_use=*/true, /*skip_build=*/false, /*quiet=*/true);
        CommandCounterIncrement();
      });
    }
    // Any new index turns a table's write buffer on, but only a key does so for a partition, which this is about to be.
    ForgetChangedTables();
    MarkChanged(archive, TableChange::kProperties);
    SyncChangedTables();
  });
}

bool HasOnlyParentsKeys(Oid parent, Oid archive) {
  const std::map<Oid, Oid> pairs = PairIndexes(parent, archive);
  return std::ranges::all_of(IndexIdsOf(archive), [&](Oid id) {
    const OpenRelation index(id, AccessShareLock);
    return !index || !index->rd_index->indisunique || (pairs.contains(id) && Pg(get_index_isvalid, pairs.at(id)));
  });
}

}  // namespace firn
