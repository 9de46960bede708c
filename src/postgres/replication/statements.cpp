#include "postgres/replication/statements.h"

#include <algorithm>

#include "postgres/pg/support.h"
#include "postgres/replication/publications.h"
#include "postgres/replication/subscriptions.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

bool MakesSlot(const CreateSubscriptionStmt* statement) {
  return std::ranges::none_of(Each<DefElem>(statement->options), [](DefElem* option) {
    const std::string_view name = option->defname;
    return (name == "create_slot" || name == "connect") && !Pg(defGetBoolean, option);
  });
}

// DISABLE, SKIP and slot_name = NONE are how a user repairs or drops a failing subscription, so they are never refused.
void CheckAfterAltering(const AlterSubscriptionStmt* statement) {
  const auto sets_apply_mode = [](const DefElem* option) {
    const std::string_view name = option->defname;
    return name == "two_phase" || name == "streaming";
  };
  switch (statement->kind) {
    case ALTER_SUBSCRIPTION_OPTIONS:
      if (std::ranges::any_of(Each<DefElem>(statement->options), sets_apply_mode))
        CheckSubscription(statement->subname, SubscriptionChange::kOptions);
      return;
    case ALTER_SUBSCRIPTION_SET_PUBLICATION:
    case ALTER_SUBSCRIPTION_ADD_PUBLICATION:
    case ALTER_SUBSCRIPTION_REFRESH:
      CheckSubscription(statement->subname, SubscriptionChange::kTables);
      return;
    default:
      return;
  }
}

void CheckSubscriptionsUnder(const RangeVar* name) {
  Pg(CommandCounterIncrement);
  const Oid root = FindRelation(name);
  if (!OidIsValid(root)) return;
  for (const Oid member : EachOid(Pg(find_all_inheritors, root, NoLock, static_cast<List**>(nullptr)))) {
    if (IsIceberg(member)) CheckSubscriptionsOf(member);
  }
}

// The partition that an ATTACH PARTITION names. Null for any other statement.
const RangeVar* AttachedTable(const Node* statement) {
  const auto* alter = FIRN_AS(AlterTableStmt, statement);
  if (alter == nullptr || alter->objtype != OBJECT_TABLE || alter->cmds == NIL) return nullptr;
  const auto* command = static_cast<AlterTableCmd*>(linitial(alter->cmds));
  return command->subtype == AT_AttachPartition ? reinterpret_cast<PartitionCmd*>(command->def)->name : nullptr;
}

// A default on a parent applies to the rows that a subscription routes to its Iceberg partitions. ADD IDENTITY and
// ALTER TABLE ONLY ... SET DEFAULT may leave the partitions' own defaults unchanged, so ddl/sync.cpp would not check
// them. Returns the table of such a statement, or null.
const RangeVar* TableWithOwnDefault(const Node* statement) {
  const auto* alter = FIRN_AS(AlterTableStmt, statement);
  if (alter == nullptr || alter->objtype != OBJECT_TABLE) return nullptr;
  const auto sets_default = [&](const AlterTableCmd* command) {
    return command->subtype == AT_AddIdentity ||
           (command->subtype == AT_ColumnDefault && command->def != nullptr && !alter->relation->inh);
  };
  return std::ranges::any_of(Each<AlterTableCmd>(alter->cmds), sets_default) ? alter->relation : nullptr;
}

// Checking takes a lock at commit, which a prepared transaction would keep, so heap tables are spared it. ATTACH has
// locked the whole tree. SET SCHEMA has locked only its top, so a partitioned table could still gain an Iceberg table.
bool MayPublishIceberg(const Node* statement) {
  Pg(CommandCounterIncrement);
  if (const auto* extension = FIRN_AS(CreateExtensionStmt, statement))
    return std::string_view(extension->extname) == "pg_firn";
  if (const auto* move = FIRN_AS(AlterObjectSchemaStmt, statement)) {
    const Oid moved = Pg(get_relname_relid, move->relation->relname, Pg(get_namespace_oid, move->newschema, true));
    return IsIceberg(moved) || Pg(get_rel_relkind, moved) == RELKIND_PARTITIONED_TABLE;
  }
  const RangeVar* attached = AttachedTable(statement);
  if (attached == nullptr) return true;
  const Oid root = FindRelation(attached);
  return OidIsValid(root) &&
         std::ranges::any_of(EachOid(Pg(find_all_inheritors, root, NoLock, static_cast<List**>(nullptr))),
                             [](Oid member) { return IsIceberg(member); });
}

}  // namespace

bool NeedsReplicationCheck(const Node* statement) {
  const auto* move = FIRN_AS(AlterObjectSchemaStmt, statement);
  return IsA(statement, CreatePublicationStmt) || IsA(statement, AlterPublicationStmt) ||
         IsA(statement, CreateSubscriptionStmt) || IsA(statement, AlterSubscriptionStmt) ||
         IsA(statement, CreateExtensionStmt) || (move != nullptr && move->relation != nullptr) ||
         AttachedTable(statement) != nullptr || TableWithOwnDefault(statement) != nullptr;
}

void CheckReplicationAfter(const Node* statement) {
  if (const auto* created = FIRN_AS(CreateSubscriptionStmt, statement)) {
    CheckSubscription(created->subname,
                      MakesSlot(created) ? SubscriptionChange::kTablesAndSlot : SubscriptionChange::kTables);
  } else if (const auto* altered = FIRN_AS(AlterSubscriptionStmt, statement)) {
    CheckAfterAltering(altered);
  } else if (const RangeVar* table = TableWithOwnDefault(statement)) {
    CheckSubscriptionsUnder(table);
  } else if (MayPublishIceberg(statement)) {
    CheckPublications();
    if (const RangeVar* attached = AttachedTable(statement)) CheckSubscriptionsUnder(attached);
  }
}

}  // namespace firn
