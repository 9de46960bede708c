#pragma once

// PostgreSQL 18's names and signatures on older servers. Like the originals, these functions jump on an error.
// One in namespace firn hides the server's function of the same name.

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "pg_firn supports PostgreSQL 15 to 18"
#endif

extern "C" {
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#if PG_VERSION_NUM >= 170000
#include "common/unicode_case.h"
#include "storage/read_stream.h"
#endif
#if PG_VERSION_NUM >= 160000
#include "nodes/miscnodes.h"
#endif
}

#if PG_VERSION_NUM < 160000

// Before 16, a library was taken to export every symbol.
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))
#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(name)                        \
  PGDLLEXPORT const Pg_finfo_record* pg_finfo_##name() { \
    static const Pg_finfo_record record = {1};           \
    return &record;                                      \
  }                                                      \
  PGDLLEXPORT Datum name(PG_FUNCTION_ARGS)
extern "C" PGDLLEXPORT void _PG_init();

inline ItemPointer DatumGetItemPointer(Datum value) { return reinterpret_cast<ItemPointer>(value); }

#define relation_set_new_filelocator relation_set_new_filenode
#define last_analyze_time analyze_timestamp
#define last_autoanalyze_time autovac_analyze_timestamp
#define mod_since_analyze changes_since_analyze

namespace firn {

using RelFileLocator = RelFileNode;
using TU_UpdateIndexes = bool;
constexpr bool TU_None = false;
constexpr bool TU_All = true;
constexpr int VACOPT_PROCESS_MAIN = 0;
constexpr int EXEC_FLAG_EXPLAIN_GENERIC = 0;
constexpr auto JOIN_RIGHT_ANTI = static_cast<JoinType>(JOIN_UNIQUE_INNER + 1);  // No plan has it.
enum { TZNAME_FIXED_OFFSET, TZNAME_DYNTZ, TZNAME_ZONE };

struct ErrorSaveContext {
  NodeTag type;
};
constexpr NodeTag T_ErrorSaveContext = T_Invalid;
struct DateTimeErrorExtra {};

bool expression_tree_walker_impl(Node* node, bool (*walker)(Node*, void*), void* context);
bool query_tree_walker_impl(Query* query, bool (*walker)(Node*, void*), void* context, int flags);
Node* expression_tree_mutator_impl(Node* node, Node* (*mutator)(Node*, void*), void* context);
bool object_ownercheck(Oid catalog, Oid object, Oid role);
AclResult object_aclcheck(Oid catalog, Oid object, Oid role, AclMode privilege);
config_generic* find_option(const char* name, bool create, bool skip_errors, int level);
Datum SysCacheGetAttrNotNull(int cache, HeapTuple tuple, AttrNumber column);
// Only for input functions that take no lock or other resource.
bool DirectInputFunctionCallSafe(PGFunction input, char* text, Oid parameter, int32 typmod, Node* errors, Datum* value);
int DecodeTimezoneName(const char* name, int* offset, pg_tz** zone);
int DecodeDateTime(char** fields, int* types, int count, int* kind, pg_tm* time, fsec_t* fraction, int* zone,
                   DateTimeErrorExtra* extra);
int DecodeTimeOnly(char** fields, int* types, int count, int* kind, pg_tm* time, fsec_t* fraction, int* zone,
                   DateTimeErrorExtra* extra);

inline RangeType* make_range(TypeCacheEntry* type, RangeBound* lower, RangeBound* upper, bool empty,
                             Node* /*escontext*/) {
  return ::make_range(type, lower, upper, empty);
}

inline bool tuplesort_getdatum(Tuplesortstate* sort, bool forward, bool /*copy*/, Datum* value, bool* is_null,
                               Datum* abbreviated) {
  return ::tuplesort_getdatum(sort, forward, value, is_null, abbreviated);
}

inline void VacuumUpdateCosts() { VacuumCostActive = VacuumCostDelay > 0; }

inline void pgstat_count_heap_update(Relation relation, bool is_hot, bool /*is_on_new_page*/) {
  ::pgstat_count_heap_update(relation, is_hot);
}

inline ObjectAddress DefineIndex(Oid table, IndexStmt* statement, Oid index, Oid parent_index, Oid parent_constraint,
                                 int /*partitions*/, bool is_alter_table, bool checks_rights, bool checks_use,
                                 bool skips_build, bool is_quiet) {
  return ::DefineIndex(table, statement, index, parent_index, parent_constraint, is_alter_table, checks_rights,
                       checks_use, skips_build, is_quiet);
}

}  // namespace firn
#endif

#if PG_VERSION_NUM < 170000
namespace firn {

constexpr auto AT_SetExpression = static_cast<AlterTableType>(AT_ReAddStatistics + 1);  // No statement has it.

Oid get_rel_relam(Oid relid);
inline double estimate_array_length(PlannerInfo* /*root*/, Node* array) { return ::estimate_array_length(array); }
pg_wchar unicode_lowercase_simple(pg_wchar point);

inline uint32 WaitEventExtensionNew(const char* /*name*/) { return PG_WAIT_EXTENSION; }

inline int unicode_utf8len(pg_wchar point) { return point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4; }

inline bool LockHeldByMe(const LOCKTAG* tag, LOCKMODE mode, bool or_stronger) {
  return or_stronger ? LockOrStrongerHeldByMe(tag, mode) : ::LockHeldByMe(tag, mode);
}

inline FullTransactionId FullTransactionIdFromAllowableAt(FullTransactionId next, TransactionId id) {
  const uint32 age = XidFromFullTransactionId(next) - id;
  return FullTransactionIdFromU64(TransactionIdIsNormal(id) ? U64FromFullTransactionId(next) - age : id);
}

}  // namespace firn
#endif

#if PG_VERSION_NUM < 180000

#undef GETSTRUCT
inline void* GETSTRUCT(const HeapTupleData* tuple) {
  return reinterpret_cast<char*>(tuple->t_data) + tuple->t_data->t_hoff;
}

namespace firn {

constexpr char ATTRIBUTE_GENERATED_VIRTUAL = 'v';
constexpr auto JOIN_RIGHT_SEMI = static_cast<JoinType>(JOIN_UNIQUE_INNER + 2);  // No plan has it.

void ExplainIndentText(ExplainState* state);
ForeignPath* create_foreignscan_path(PlannerInfo* root, RelOptInfo* rel, PathTarget* target, double rows,
                                     int disabled_nodes, Cost startup, Cost total, List* order, Relids required_outer,
                                     Path* outer_path, List* restrictions, List* own);

inline IndexScanDesc index_beginscan(Relation table, Relation index, Snapshot snapshot, void* /*instrumentation*/,
                                     int keys, int orders) {
  return ::index_beginscan(table, index, snapshot, keys, orders);
}

inline void ExecutorRun(QueryDesc* query, ScanDirection direction, uint64 count) {
  ::ExecutorRun(query, direction, count, /*execute_once=*/true);
}

inline LockAcquireResult LockAcquireExtended(const LOCKTAG* tag, LOCKMODE mode, bool for_session, bool gives_up,
                                             bool reports_memory, LOCALLOCK** held, bool /*logs_failure*/) {
  return ::LockAcquireExtended(tag, mode, for_session, gives_up, reports_memory, held);
}

inline Oid RelationGetPrimaryKeyIndex(Relation relation, bool /*may_be_deferrable*/) {
  return ::RelationGetPrimaryKeyIndex(relation);
}

inline void vac_update_relstats(Relation relation, BlockNumber pages, double rows, BlockNumber visible_pages,
                                BlockNumber /*frozen_pages*/, bool has_index, TransactionId frozen,
                                MultiXactId least_multi, bool* froze, bool* froze_multi, bool in_outer_xact) {
  ::vac_update_relstats(relation, pages, rows, visible_pages, has_index, frozen, least_multi, froze, froze_multi,
                        in_outer_xact);
}

inline void pgstat_report_vacuum(Oid relid, bool is_shared, PgStat_Counter live, PgStat_Counter dead,
                                 TimestampTz /*start*/) {
  ::pgstat_report_vacuum(relid, is_shared, live, dead);
}

}  // namespace firn
#endif
