#pragma once

#include <exception>

#include "postgres/pg/guard.h"

namespace firn {

enum OwnChanges : uint8_t { kWithOwnChanges, kWithoutOwnChanges, kWithRunningCommand };

// A snapshot of what is committed now, registered for as long as this lives. After an error, the abort unregisters it.
class LatestSnapshot {
 public:
  explicit LatestSnapshot(OwnChanges own = kWithOwnChanges)
      : snapshot_(Pg([] { return RegisterSnapshot(GetLatestSnapshot()); })) {
    if (own == kWithoutOwnChanges) snapshot_->curcid = FirstCommandId;
    if (own == kWithRunningCommand) snapshot_->curcid = InvalidCommandId;
  }
  LatestSnapshot(const LatestSnapshot&) = delete;
  LatestSnapshot& operator=(const LatestSnapshot&) = delete;
  ~LatestSnapshot() {
    if (std::uncaught_exceptions() == exceptions_) UnregisterSnapshot(snapshot_);
  }

  Snapshot get() const { return snapshot_; }

 private:
  Snapshot snapshot_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace firn
