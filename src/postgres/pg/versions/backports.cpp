#include <clocale>
#include <cwctype>

#include "postgres/pg/server.h"

extern "C" {
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "parser/scansup.h"
#include "utils/datetime.h"
}

namespace firn {

#if PG_VERSION_NUM < 160000
namespace {

// The callbacks were declared without parameters, which C++ reads as taking none.
template <class Result>
auto WithoutParameters(Result (*callback)(Node*, void*)) {
  return reinterpret_cast<Result (*)()>(reinterpret_cast<void (*)()>(callback));
}

// Runs `attempt`, and returns false if it rejects its input.
bool Accepts(const auto& attempt) {
  MemoryContext caller = CurrentMemoryContext;
  volatile bool accepts = true;
  PG_TRY();
  {
    attempt();
  }
  PG_CATCH();
  {
    MemoryContextSwitchTo(caller);
    if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION) PG_RE_THROW();
    FlushErrorState();
    accepts = false;
  }
  PG_END_TRY();
  return accepts;
}

}  // namespace

bool expression_tree_walker_impl(Node* node, bool (*walker)(Node*, void*), void* context) {
  return expression_tree_walker(node, WithoutParameters(walker), context);
}

bool query_tree_walker_impl(Query* query, bool (*walker)(Node*, void*), void* context, int flags) {
  return query_tree_walker(query, WithoutParameters(walker), context, flags);
}

Node* expression_tree_mutator_impl(Node* node, Node* (*mutator)(Node*, void*), void* context) {
  return expression_tree_mutator(node, WithoutParameters(mutator), context);
}

bool object_ownercheck(Oid catalog, Oid object, Oid role) {
  if (catalog == RelationRelationId) return pg_class_ownercheck(object, role);
  if (catalog == TypeRelationId) return pg_type_ownercheck(object, role);
  if (catalog == DatabaseRelationId) return pg_database_ownercheck(object, role);
  if (catalog == NamespaceRelationId) return pg_namespace_ownercheck(object, role);
  if (catalog == ForeignServerRelationId) return pg_foreign_server_ownercheck(object, role);
  elog(ERROR, "no check of ownership for catalog %u", catalog);
}

AclResult object_aclcheck(Oid catalog, Oid object, Oid role, AclMode privilege) {
  if (catalog == DatabaseRelationId) return pg_database_aclcheck(object, role, privilege);
  if (catalog == ProcedureRelationId) return pg_proc_aclcheck(object, role, privilege);
  if (catalog == NamespaceRelationId) return pg_namespace_aclcheck(object, role, privilege);
  if (catalog == ForeignServerRelationId) return pg_foreign_server_aclcheck(object, role, privilege);
  elog(ERROR, "no check of privileges for catalog %u", catalog);
}

config_generic* find_option(const char* name, bool /*create*/, bool /*skip_errors*/, int /*level*/) {
  config_generic** settings = get_guc_variables();
  for (int i = GetNumConfigOptions(); i-- > 0;) {
    if (std::strcmp(settings[i]->name, name) == 0) return settings[i];
  }
  elog(ERROR, "no setting is named %s", name);
}

Datum SysCacheGetAttrNotNull(int cache, HeapTuple tuple, AttrNumber column) {
  bool is_null = false;
  const Datum value = SysCacheGetAttr(cache, tuple, column, &is_null);
  if (is_null) elog(ERROR, "column %d of a row of cache %d is null", column, cache);
  return value;
}

bool DirectInputFunctionCallSafe(PGFunction input, char* text, Oid parameter, int32 typmod, Node* /*errors*/,
                                 Datum* value) {
  return Accepts([&] {
    *value = DirectFunctionCall3(input, CStringGetDatum(text), ObjectIdGetDatum(parameter), Int32GetDatum(typmod));
  });
}

int DecodeTimezoneName(const char* name, int* offset, pg_tz** zone) {
  // An abbreviation goes before a zone of the same name.
  char* lower = downcase_truncate_identifier(name, static_cast<int>(std::strlen(name)), false);
  const int kind = DecodeTimezoneAbbrev(0, lower, offset, zone);
  if (kind == TZ || kind == DTZ) return TZNAME_FIXED_OFFSET;
  if (kind == DYNTZ) return TZNAME_DYNTZ;
  *zone = pg_tzset(name);
  if (*zone == nullptr)
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("time zone \"%s\" not recognized", name));
  return TZNAME_ZONE;
}

// These two raise an error for an unknown zone, where later versions return one.

int DecodeDateTime(char** fields, int* types, int count, int* kind, pg_tm* time, fsec_t* fraction, int* zone,
                   DateTimeErrorExtra* /*extra*/) {
  int result = 0;
  const bool knows_zone = Accepts([&] { result = ::DecodeDateTime(fields, types, count, kind, time, fraction, zone); });
  return knows_zone ? result : DTERR_BAD_FORMAT;
}

int DecodeTimeOnly(char** fields, int* types, int count, int* kind, pg_tm* time, fsec_t* fraction, int* zone,
                   DateTimeErrorExtra* /*extra*/) {
  int result = 0;
  const bool knows_zone = Accepts([&] { result = ::DecodeTimeOnly(fields, types, count, kind, time, fraction, zone); });
  return knows_zone ? result : DTERR_BAD_FORMAT;
}
#endif

#if PG_VERSION_NUM < 170000
Oid get_rel_relam(Oid relid) {
  HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
  if (tuple == nullptr) elog(ERROR, "cache lookup failed for relation %u", relid);
  const Oid method = static_cast<Form_pg_class>(GETSTRUCT(tuple))->relam;
  ReleaseSysCache(tuple);
  return method;
}

pg_wchar unicode_lowercase_simple(pg_wchar point) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return unicode != nullptr ? towlower_l(point, unicode) : point < 0x80 ? pg_ascii_tolower(point) : point;
}
#endif

#if PG_VERSION_NUM < 180000
void ExplainIndentText(ExplainState* state) {
  const std::string_view written(state->str->data, state->str->len);
  if (written.empty() || written.ends_with('\n')) appendStringInfoSpaces(state->str, 2 * state->indent);
}

ForeignPath* create_foreignscan_path(PlannerInfo* root, RelOptInfo* rel, PathTarget* target, double rows,
                                     int /*disabled_nodes*/, Cost startup, Cost total, List* order,
                                     Relids required_outer, Path* outer_path, [[maybe_unused]] List* restrictions,
                                     List* own) {
#if PG_VERSION_NUM >= 170000
  return ::create_foreignscan_path(root, rel, target, rows, startup, total, order, required_outer, outer_path,
                                   restrictions, own);
#else
  return ::create_foreignscan_path(root, rel, target, rows, startup, total, order, required_outer, outer_path, own);
#endif
}
#endif

}  // namespace firn
