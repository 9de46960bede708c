#pragma once

namespace firn {

void InstallDdlHooks();

}  // namespace firn
