#pragma once

namespace firn {

void InstallExecutorHooks();

}  // namespace firn
