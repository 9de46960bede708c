#include "postgres/compat/pg_lake.h"

#include <algorithm>

#include "postgres/bridge/support.h"
#include "postgres/catalog/catalog_table.h"
#include "postgres/settings.h"
#include "postgres/table/access_method.h"

namespace firn {
namespace {

constexpr char kPgLakeIceberg[] = "pg_lake_iceberg";  // A server there, and an access method here.
constexpr char kPrefixAlias[] = "pg_lake_iceberg.default_location_prefix";
constexpr char kCopyOnWriteAlias[] = "pg_lake_table.copy_on_write_threshold";
constexpr char kSnapshotAgeAlias[] = "pg_lake_iceberg.max_snapshot_age";

int snapshot_age_seconds = kDefaultSnapshotAgeSeconds;
char* location_prefix = nullptr;
int copy_on_write_percent = kDefaultCopyOnWritePercent;

bool Outranks(const char* alias, const char* name) {
  const auto source = [](const char* setting) { return Pg(find_option, setting, false, false, ERROR)->source; };
  return source(alias) > source(name);
}

bool IsIcebergTableName(List* name) { return NamesIcebergTable(Pg(makeRangeVarFromNameList, name)); }

// The part of `statement` that says FOREIGN TABLE of an Iceberg table, or null.
ObjectType* ForeignTableWord(Node* statement) {
  const auto check = [](ObjectType& word, const auto& is_iceberg) {
    return word == OBJECT_FOREIGN_TABLE && is_iceberg() ? &word : nullptr;
  };
  if (auto* alter = FIRN_AS(AlterTableStmt, statement)) {
    return check(alter->objtype, [&] { return NamesIcebergTable(alter->relation); });
  }
  if (auto* rename = FIRN_AS(RenameStmt, statement)) {
    return check(rename->renameType == OBJECT_COLUMN ? rename->relationType : rename->renameType,
                 [&] { return NamesIcebergTable(rename->relation); });
  }
  if (auto* move = FIRN_AS(AlterObjectSchemaStmt, statement)) {
    return check(move->objectType, [&] { return NamesIcebergTable(move->relation); });
  }
  if (auto* drop = FIRN_AS(DropStmt, statement)) {
    return check(drop->removeType, [&] { return std::ranges::any_of(Each<List>(drop->objects), IsIcebergTableName); });
  }
  if (auto* comment = FIRN_AS(CommentStmt, statement)) {
    return check(comment->objtype, [&] { return IsIcebergTableName(FIRN_AS(List, comment->object)); });
  }
  return nullptr;
}

}  // namespace

void DefinePgLakeSettings() {
  DefineCustomIntVariable(kSnapshotAgeAlias, "pg_lake's name for firn.max_snapshot_age.", nullptr,
                          &snapshot_age_seconds, kDefaultSnapshotAgeSeconds, 0, INT_MAX, PGC_USERSET, GUC_UNIT_S,
                          nullptr, nullptr, nullptr);
  DefineCustomStringVariable(kPrefixAlias, "pg_lake's name for firn.default_location_prefix.", nullptr,
                             &location_prefix, "", PGC_SUSET, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable(kCopyOnWriteAlias, "pg_lake's name for firn.copy_on_write_threshold.", nullptr,
                          &copy_on_write_percent, kDefaultCopyOnWritePercent, 0, 100, PGC_USERSET, 0, nullptr, nullptr,
                          nullptr);
}

std::optional<const char*> PgLakeLocationPrefix() {
  return Outranks(kPrefixAlias, kLocationPrefixSetting) ? std::optional(location_prefix) : std::nullopt;
}

std::optional<int> PgLakeCopyOnWritePercent() {
  return Outranks(kCopyOnWriteAlias, kCopyOnWriteSetting) ? std::optional(copy_on_write_percent) : std::nullopt;
}

std::optional<int> PgLakeSnapshotAgeSeconds() {
  return Outranks(kSnapshotAgeAlias, kSnapshotAgeSetting) ? std::optional(snapshot_age_seconds) : std::nullopt;
}

bool CallsIcebergTableForeign(Node* statement) { return ForeignTableWord(statement) != nullptr; }

void DropTheWordForeign(Node* statement) {
  if (ObjectType* word = ForeignTableWord(statement)) *word = OBJECT_TABLE;
}

bool NamesPgLakeIcebergServer(const Node* statement) {
  const auto* create = FIRN_AS(CreateForeignTableStmt, statement);
  return create != nullptr && std::strcmp(create->servername, kPgLakeIceberg) == 0 && IsExtensionInstalled() &&
         !OidIsValid(Pg(get_foreign_server_oid, kPgLakeIceberg, true));
}

Node* ToIcebergTableStatement(CreateForeignTableStmt* statement) {
  CreateStmt& table = statement->base;
  table.type = T_CreateStmt;
  table.options = statement->options;
  table.accessMethod = statement->servername;
  return AsNode(&table);
}

}  // namespace firn
