#pragma once

// The secrets by which clients of the REST catalog log in. Only a hash of each is kept.

#include <optional>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

// Returns the secret.
std::string AddRestSecret(Oid role);
bool IsRestSecret(const std::string& secret);

// By the id that the view firn.rest_secrets shows.
std::optional<Oid> FindRoleOfRestSecret(const std::string& id);
void RemoveRestSecret(const std::string& id);

}  // namespace firn
