#pragma once

#include <functional>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// The locks under which a partition comes or goes.
class SwapLocks {
 public:
  // `partition`, if there is one, is to be dropped. The caller has it locked against DDL.
  SwapLocks(Oid parent, Oid partition, Oid archive, bool changes_bound);

  // For a partition that is to be attached, and so gets the parent's foreign keys. The caller has the parent locked.
  void AddReferencedTables();

  const std::vector<Oid>& tables() const { return tables_; }

  // Whoever is in the way holds the application up only briefly, since it lets go and tries again, after calling
  // `meanwhile`. Throws 55P03 once `deadline` has passed.
  void Take(TimestampTz deadline, const std::function<void()>& meanwhile) const;

 private:
  bool TryFor(int longest) const;

  Oid parent_;
  Oid archive_;
  std::vector<Oid> tables_;
  std::vector<Oid> readable_;  // Those of them that others may go on reading.
};

}  // namespace firn
