#include "postgres/table/composite_types.h"

#include <tuple>

#include "common/text.h"
#include "postgres/pg/sql.h"
#include "postgres/table/dependents.h"
#include "postgres/table/external_types.h"

namespace firn {
namespace {

// A dependency on the table would make a cycle that pg_dump cannot order, so a comment marks these types.
constexpr char kTypeComment[] = "made by pg_firn for a table";

// Outer types come first. This outlasts a statement, since a table may be dropped outside any, as by ON COMMIT DROP. An
// entry that an abort leaves does no harm: a type is dropped only if nothing uses it.
std::vector<Oid> maybe_unused_types;

void NoteTypesOf(TupleDesc attributes) {
  for (int i = 0; i < attributes->natts; ++i) NoteTypeMayBeUnused(TupleDescAttr(attributes, i)->atttypid);
}

std::string MakeType(const TypeHome& home, const iceberg::Type& type, const std::string& name) {
  if (IsReadAsJsonb(type)) return "pg_catalog.jsonb";
  if (type.kind == iceberg::Kind::kList) return MakeType(home, type.fields[0].type, name) + "[]";
  if (type.kind != iceberg::Kind::kStruct) return std::apply(QualifiedTypeName, PostgresTypeOf(type));

  std::vector<std::string> members;
  members.reserve(type.fields.size());
  for (const iceberg::Field& member : type.fields)
    members.push_back(SqlIdentifier(member.name) + " " + MakeColumnType(home, member));
  const Oid schema = home.schema;
  const char* unused_name = Pg(ChooseRelationName, home.table, ToServerText(name), "type", schema, false);
  std::string composite =
      SqlIdentifier(ToUtf8(Pg(get_namespace_name, schema))) + "." + SqlIdentifier(ToUtf8(unused_name));
  ExecuteSql(std::format("CREATE TYPE {0} AS ({1}); COMMENT ON TYPE {0} IS '{2}'", composite, Join(members, ", "),
                         kTypeComment));
  return composite;
}

}  // namespace

std::string MakeColumnType(const TypeHome& home, const iceberg::Field& field) {
  return MakeType(home, field.type, field.name);
}

TypeHome TypeHome::Of(Oid relid) { return {Pg(get_rel_namespace, relid), Pg(get_rel_name, relid)}; }

void NoteTypeMayBeUnused(Oid type) {
  if (type < FirstNormalObjectId) return;
  if (const Oid element = Pg(get_element_type, type); OidIsValid(element)) type = element;
  const char* comment = Pg(GetComment, type, TypeRelationId, 0);
  if (comment == nullptr || std::strcmp(comment, kTypeComment) != 0 || Pg(get_typtype, type) != TYPTYPE_COMPOSITE)
    return;
  maybe_unused_types.push_back(type);
  NoteTypesOf(Pg(lookup_rowtype_tupdesc_copy, type, -1));
}

void NoteDroppedTable(Oid relid) { NoteTypesOf(RelationGetDescr(OpenRelation(relid, NoLock).get())); }

void DropUnusedCompositeTypes() {
  for (const Oid type : std::exchange(maybe_unused_types, {})) {
    if (Pg(get_typtype, type) != TYPTYPE_COMPOSITE || HasDependents(TypeRelationId, type, 0) ||
        HasDependents(TypeRelationId, Pg(get_array_type, type), 0) ||
        !Pg(object_ownercheck, TypeRelationId, type, GetUserId())) {
      continue;
    }
    ExecuteSql("DROP TYPE " + QualifiedTypeName(type, -1));
  }
}

}  // namespace firn
