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

// DISABLE, SKIP and slot_name = NONE are the ways out of trouble, so nothing refuses them.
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
      return CheckSubscription(statement->subname, SubscriptionChange::kTables);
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

// Null for any other statement.
const RangeVar* AttachedTable(const Node* statement) {
  const auto* alter = FIRN_AS(AlterTableStmt, statement);
  if (alter == nullptr || alter->objtype != OBJECT_TABLE || alter->cmds == NIL) return nullptr;
  const auto* command = static_cast<AlterTableCmd*>(linitial(alter->cmds));
  return command->subtype == AT_AttachPartition ? reinterpret_cast<PartitionCmd*>(command->def)->name : nullptr;
}

// A table whose new default does not reach its partitions, which so get no check of their own. Otherwise null.
const RangeVar* TableWithOwnDefault(const Node* statement) {
  const auto* alter = FIRN_AS(AlterTableStmt, statement);
  if (alter == nullptr || alter->objtype != OBJECT_TABLE) return nullptr;
  const auto sets_default = [&](const AlterTableCmd* command) {
    return command->subtype == AT_AddIdentity ||
           (command->subtype == AT_ColumnDefault && command->def != nullptr && !alter->relation->inh);
  };
  return std::ranges::any_of(Each<AlterTableCmd>(alter->cmds), sets_default) ? alter->relation : nullptr;
}

}  // namespace

bool BearsOnReplication(const Node* statement) {
  const auto* move = FIRN_AS(AlterObjectSchemaStmt, statement);
  return IsA(statement, CreatePublicationStmt) || IsA(statement, AlterPublicationStmt) ||
         IsA(statement, CreateSubscriptionStmt) || IsA(statement, AlterSubscriptionStmt) ||
         IsA(statement, CreateExtensionStmt) || (move != nullptr && move->relation != nullptr) ||
         AttachedTable(statement) != nullptr || TableWithOwnDefault(statement) != nullptr;
}

void CheckReplicationAfter(const Node* statement) {
  if (const auto* created = FIRN_AS(CreateSubscriptionStmt, statement)) {
    return CheckSubscription(created->subname,
                             MakesSlot(created) ? SubscriptionChange::kTablesAndSlot : SubscriptionChange::kTables);
  }
  if (const auto* altered = FIRN_AS(AlterSubscriptionStmt, statement)) return CheckAfterAltering(altered);
  if (const RangeVar* table = TableWithOwnDefault(statement)) return CheckSubscriptionsUnder(table);
  CheckPublications();
  if (const RangeVar* attached = AttachedTable(statement)) CheckSubscriptionsUnder(attached);
}

}  // namespace firn
