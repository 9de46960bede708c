#include "postgres/entry/pg_lake.h"

#include <algorithm>

#include "postgres/catalog/catalog_table.h"
#include "postgres/pg/support.h"
#include "postgres/table/iceberg_table.h"

namespace firn {
namespace {

constexpr char kPgLakeIceberg[] = "pg_lake_iceberg";  // A server there, and an access method here.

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

bool CallsIcebergTableForeign(Node* statement) { return ForeignTableWord(statement) != nullptr; }

void RewriteForPlainTable(Node* statement) {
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
