#pragma once

#include <functional>

#include "postgres/pg/guard.h"

namespace firn {

// A destination that hands each row of a query to a function, which may throw.
class RowReceiver {
 public:
  explicit RowReceiver(std::function<void(TupleTableSlot*)> take) : take_(std::move(take)) {}
  RowReceiver(const RowReceiver&) = delete;
  RowReceiver& operator=(const RowReceiver&) = delete;

  DestReceiver* destination() { return &link_.callbacks; }

 private:
  struct Link {
    DestReceiver callbacks;
    RowReceiver* self;
  };

  static bool Receive(TupleTableSlot* slot, DestReceiver* destination) {
    Enter([&] { reinterpret_cast<Link*>(destination)->self->take_(slot); });
    return true;
  }

  std::function<void(TupleTableSlot*)> take_;
  Link link_{
      {Receive, [](DestReceiver*, int, TupleDesc) {}, [](DestReceiver*) {}, [](DestReceiver*) {}, DestTuplestore},
      this};
};

}  // namespace firn
