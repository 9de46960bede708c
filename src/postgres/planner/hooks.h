#pragma once

namespace firn {

void InstallPlannerHooks();

}  // namespace firn
