#pragma once

// Subscriptions. These functions throw.

#include "postgres/pg/support.h"

struct Subscription;
struct WalReceiverConn;

namespace firn {

// Under the rules that its apply worker has for passwords. Null if the publisher cannot be reached.
WalReceiverConn* ConnectToPublisher(const Subscription& subscription);

// Turns streaming = parallel into on. Returns whether it did.
bool TurnOffParallelApply(const Subscription& subscription);

}  // namespace firn
