#pragma once

// The only code that deletes committed files. The backend says when; nothing outside a table's folder is ever touched.

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

protocol::PlanExpiryRequest::Reply PlanExpiry(Job& job, const protocol::PlanExpiryRequest& request);
protocol::ExpireRequest::Reply Expire(Job& job, const protocol::ExpireRequest& request);
std::vector<std::string> FindOrphans(Job& job, const protocol::FindOrphansRequest& request);
void DeleteFiles(Job& job, const protocol::DeleteFilesRequest& request);
int64_t Purge(Job& job, const protocol::PurgeRequest& request);

}  // namespace firn::engine
