#pragma once

// Whoever owns a table chooses the functions that its defaults, constraints and triggers call. If we
// evaluated those for another role, such as the worker or an administrator, the owner would gain its privileges.

#include <functional>

#include "postgres/pg/server.h"

namespace firn {

// Runs `work` as VACUUM and REFRESH run an owner's code: as `role`, in a security-restricted operation. Any SET inside
// is undone. A caller without the role's privileges could gain them by choosing what its functions' names mean, so for
// such a caller only pg_catalog and pg_temp are on the search path.
// If it throws, only the abort of a transaction or subtransaction brings the caller's role back.
void AsRole(Oid role, const std::function<void()>& work);

}  // namespace firn
