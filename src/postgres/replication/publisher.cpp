#include "postgres/replication/publisher.h"

#include <array>

#include "common/text.h"
#include "postgres/pg/sql.h"

extern "C" {
#include "catalog/pg_subscription.h"
#include "replication/slot.h"
#include "replication/walreceiver.h"
}

namespace firn {
namespace {

// Returns a row for each published column. A partitioned table sends whole old rows only if both it and each of its
// leaf partitions have REPLICA IDENTITY FULL.
std::string PublishedTableQuery(const Subscription& subscription, Oid relid) {
  std::vector<std::string> publications;
  for (const String* name : Each<String>(subscription.publications))
    publications.push_back(SqlLiteral(ToUtf8(name->sval)));
  return std::format(
      "SELECT p.pubupdate OR p.pubdelete, "
      "  NOT EXISTS (SELECT FROM pg_catalog.pg_class m WHERE m.relreplident <> 'f' AND (m.oid = c.oid OR m.oid IN "
      "    (SELECT relid FROM pg_catalog.pg_partition_tree(c.oid) WHERE isleaf))), "
      "  a.attname::text "
      "FROM pg_catalog.pg_publication_tables t JOIN pg_catalog.pg_publication p USING (pubname) "
      "JOIN pg_catalog.pg_namespace n ON n.nspname = t.schemaname "
      "JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename "
      "JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 "
      // Publishers before version 15 have no column lists.
      "  AND coalesce(pg_catalog.to_jsonb(t) -> 'attnames' ? a.attname::text, true) "
      "WHERE p.pubname IN ({}) AND t.schemaname = {} AND t.tablename = {}",
      Join(publications, ", "), SqlLiteral(ToUtf8(Pg(get_namespace_name, Pg(get_rel_namespace, relid)))),
      SqlLiteral(NameOf(relid)));
}

}  // namespace

Publisher::Publisher(const Subscription& subscription)
    : subscription_(subscription), connection_(ConnectToPublisher(subscription)) {}

Publisher::~Publisher() {
  if (connection_ != nullptr) walrcv_disconnect(connection_);
}

std::optional<Publisher::PublishedTable> Publisher::FindTable(Oid relid) {
  if (connection_ == nullptr) return std::nullopt;
  static constexpr std::array<Oid, 3> kTypes = {BOOLOID, BOOLOID, TEXTOID};
  const char* query = ToServerText(PublishedTableQuery(subscription_, relid));
  WalRcvExecResult* result = Pg([&] { return walrcv_exec(connection_, query, kTypes.size(), kTypes.data()); });
  std::optional<PublishedTable> published;
  if (result->status == WALRCV_OK_TUPLES) {
    published.emplace();
    TupleTableSlot* row = Pg(MakeSingleTupleTableSlot, result->tupledesc, &TTSOpsMinimalTuple);
    while (Pg(tuplestore_gettupleslot, result->tuplestore, true, false, row)) {
      Pg(slot_getallattrs, row);
      published->changes_rows |= DatumGetBool(row->tts_values[0]);
      published->has_whole_old_rows &= DatumGetBool(row->tts_values[1]);
      published->columns.insert(TextOf(row->tts_values[2]));
    }
    Pg(ExecDropSingleTupleTableSlot, row);
  }
  Pg(walrcv_clear_result, result);
  return published;
}

void Publisher::DropSlot() {
  if (connection_ != nullptr)
    Pg(ReplicationSlotDropAtPubNode, connection_, subscription_.slotname, /*missing_ok=*/true);
}

}  // namespace firn
