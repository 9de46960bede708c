#pragma once

#include <functional>

#include "postgres/bridge/server.h"

namespace firn {

// Runs `work` as VACUUM and REFRESH run an owner's code. If it throws, only an abort brings the caller's role back.
void AsOwner(Oid table, const std::function<void()>& work);

}  // namespace firn
