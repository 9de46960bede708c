#include "postgres/pg/support.h"

#include "common/text.h"

namespace firn {

std::string ToUtf8(std::string_view server_text) {
  std::string text(server_text);
  const char* converted = Pg(pg_server_to_any, text.c_str(), static_cast<int>(text.size()), PG_UTF8);
  return converted == text.c_str() ? text : converted;
}

std::string ToUtf8(const char* server_text) {
  if (server_text != nullptr) return ToUtf8(std::string_view(server_text));
  throw Error(sqlstate::kUndefinedObject, "an object that the statement uses does not exist any more");
}

char* ToServerText(std::string_view utf8) {
  return Pg(
      [&] { return pg_any_to_server(pnstrdup(utf8.data(), utf8.size()), static_cast<int>(utf8.size()), PG_UTF8); });
}

std::string TextOf(Datum value) {
  return ToUtf8(Pg([&] { return TextDatumGetCString(value); }));
}

Datum ToTextDatum(std::string_view utf8) { return PointerGetDatum(Pg(cstring_to_text, ToServerText(utf8))); }

std::string NameOf(Relation relation) { return ToUtf8(RelationGetRelationName(relation)); }

std::string NameOf(Oid relid) { return ToUtf8(Pg(get_rel_name, relid)); }

std::string NameOf(const FormData_pg_attribute& attribute) { return ToUtf8(NameStr(attribute.attname)); }

std::string TableName(Oid relid) {
  const char* name = Pg(get_rel_name, relid);
  if (name == nullptr) return std::to_string(relid);  // It has just been dropped.
  const Oid schema = Pg(get_rel_namespace, relid);
  const Oid found = Pg(RelnameGetRelid, name);
  // Maintenance runs with an empty search path, which is no reason to spell out the default schema.
  if (found == relid || (!OidIsValid(found) && schema == PG_PUBLIC_NAMESPACE)) return Quoted(ToUtf8(name));
  return Quoted(ToUtf8(Pg(get_namespace_name, schema)) + "." + ToUtf8(name));
}

std::string TypeNameOf(Oid type, int32 typmod) {
  return ToUtf8(typmod < 0 ? Pg(format_type_be, type) : Pg(format_type_with_typemod, type, typmod));
}

Oid FindRelation(const RangeVar* name) {
  return Pg([&] { return RangeVarGetRelid(name, NoLock, /*missing_ok=*/true); });
}

void Sleep(long milliseconds, uint32 wait_event_info) {
  Pg(WaitLatch, MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, wait_event_info);
  ResetLatch(MyLatch);
  CheckForInterrupts();
}

OwnedContext::OwnedContext()
    : context_(Pg([] { return AllocSetContextCreate(TopMemoryContext, "pg_firn", ALLOCSET_DEFAULT_SIZES); })) {}

}  // namespace firn
