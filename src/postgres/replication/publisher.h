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
  struct Feed {
    bool changes_rows = false;  // It has updates or deletes.
    bool has_whole_old_rows = true;
    std::set<std::string> columns;
  };
  // None if the publisher gives no answer.
  std::optional<Feed> FeedOf(Oid relid);

  void DropSlot();

 private:
  const Subscription& subscription_;
  WalReceiverConn* connection_;  // Null if it cannot be reached.
};

}  // namespace firn
