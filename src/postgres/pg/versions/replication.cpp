#include "postgres/pg/versions/replication.h"

extern "C" {
#include "catalog/pg_subscription.h"
#include "replication/walreceiver.h"
}

namespace firn {

WalReceiverConn* ConnectToPublisher(const Subscription& subscription) {
  return Pg([&] {
    load_file("libpqwalreceiver", false);
    char* error = nullptr;
#if PG_VERSION_NUM >= 160000
    const bool needs_password = subscription.passwordrequired && !superuser_arg(subscription.owner);
#endif
#if PG_VERSION_NUM >= 170000
    return walrcv_connect(subscription.conninfo, true, true, needs_password, subscription.name, &error);
#elif PG_VERSION_NUM >= 160000
    return walrcv_connect(subscription.conninfo, true, needs_password, subscription.name, &error);
#else
    return walrcv_connect(subscription.conninfo, true, subscription.name, &error);
#endif
  });
}

bool TurnOffParallelApply([[maybe_unused]] const Subscription& subscription) {
#if PG_VERSION_NUM >= 160000
  if (subscription.stream != LOGICALREP_STREAM_PARALLEL) return false;
  const OpenRelation catalog(SubscriptionRelationId, RowExclusiveLock);
  return Pg([&] {
    LockSharedObject(SubscriptionRelationId, subscription.oid, 0, AccessShareLock);
    HeapTuple tuple = SearchSysCacheCopy1(SUBSCRIPTIONOID, ObjectIdGetDatum(subscription.oid));
    if (tuple == nullptr) return false;
    reinterpret_cast<Form_pg_subscription>(GETSTRUCT(tuple))->substream = LOGICALREP_STREAM_ON;
    CatalogTupleUpdate(catalog.get(), &tuple->t_self, tuple);
    CommandCounterIncrement();
    return true;
  });
#else
  return false;
#endif
}

}  // namespace firn
