#pragma once

#include <optional>
#include <set>
#include <string>

#include "postgres/pg/versions/replication.h"

namespace firn {

// A connection to a subscription's publisher, made as its apply worker would make it.
class Publisher {
 public:
  explicit Publisher(const Subscription& subscription);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  // What the subscription gets for one table.
  struct PublishedTable {
    bool changes_rows = false;       // Updates or deletes are published.
    bool has_whole_old_rows = true;  // REPLICA IDENTITY FULL.
    std::set<std::string> columns;
  };
  // None if the publisher gives no answer.
  std::optional<PublishedTable> FindTable(Oid relid);

  void DropSlot();

 private:
  const Subscription& subscription_;
  WalReceiverConn* connection_;  // Null if the publisher cannot be reached.
};

}  // namespace firn
