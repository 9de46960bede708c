#pragma once

// What the server's lock table says about the others.

#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// Whether somebody waits for this transaction, and thereby holds others up or has a lock on one of `needed`.
bool IsInTheWay(const std::vector<Oid>& needed);

// How long a wait may be, up to `wanted`, if no other process is to look for a deadlock meanwhile. Each looks once,
// when it has waited deadlock_timeout, and is the victim of any cycle that it finds.
int TimeoutBeforeNextDeadlockCheck(int wanted);

// As a wait of deadlock_timeout for these tables would. It spares the same vacuums: those that must finish.
void CancelAutovacuumOf(const std::vector<Oid>& tables);

}  // namespace firn
