#pragma once

// Where PostgreSQL calls us for every statement and transaction. Each has a file of its name.

namespace firn {

void InstallUtilityHooks();
void InstallPlannerHooks();
void InstallExecutorHooks();
void InstallTransactionHooks();
void InstallRemoteCommitHook();

}  // namespace firn
