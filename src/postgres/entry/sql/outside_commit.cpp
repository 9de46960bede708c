// The trigger on iceberg_tables, through which other engines commit. See docs/other-engines.md.

#include <algorithm>
#include <array>

#include "common/url.h"
#include "postgres/external/outside_commit.h"
#include "postgres/pg/support.h"

namespace firn {
namespace {

enum Column : uint8_t { kCatalog = 1, kNamespace, kName, kLocation };

std::string ValueOf(const TriggerData& trigger, HeapTuple row, int column) {
  const char* text = Pg(SPI_getvalue, row, RelationGetDescr(trigger.tg_relation), column);
  return text != nullptr ? ToUtf8(text) : "";
}

HeapTuple OnChange(const TriggerData& trigger) {
  const auto old_value = [&](int column) { return ValueOf(trigger, trigger.tg_trigtuple, column); };
  const auto is_kept = [&](int column) { return ValueOf(trigger, trigger.tg_newtuple, column) == old_value(column); };
  if (!TRIGGER_FIRED_INSTEAD(trigger.tg_event) || !TRIGGER_FIRED_BY_UPDATE(trigger.tg_event) ||
      !std::ranges::all_of(std::array{kCatalog, kNamespace, kName}, is_kept)) {
    throw Error(sqlstate::kFeatureNotSupported, "other engines cannot create, rename or drop tables of this catalog",
                {},
                "Use CREATE TABLE ... USING iceberg, ALTER TABLE or DROP TABLE in PostgreSQL, or the REST catalog.");
  }
  const Oid schema = Pg(LookupExplicitNamespace, ToServerText(old_value(kNamespace)), true);
  const Oid relid = Pg(get_relname_relid, ToServerText(old_value(kName)), schema);
  const bool is_done =
      OidIsValid(relid) &&
      CommitOutsideVersion(relid, old_value(kLocation), CanonicalUrl(ValueOf(trigger, trigger.tg_newtuple, kLocation)));
  return is_done ? trigger.tg_newtuple : nullptr;
}

}  // namespace

}  // namespace firn

extern "C" {
PG_FUNCTION_INFO_V1(firn_outside_commit);
Datum firn_outside_commit(PG_FUNCTION_ARGS) {
  if (!CALLED_AS_TRIGGER(fcinfo)) elog(ERROR, "not called as a trigger");
  return PointerGetDatum(firn::Enter([&] { return firn::OnChange(*reinterpret_cast<TriggerData*>(fcinfo->context)); }));
}
}
