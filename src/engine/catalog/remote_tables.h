#pragma once

#include "engine/job.h"
#include "protocol/remote_messages.h"

namespace firn::engine {

protocol::RemoteVersion LoadRemote(const protocol::CatalogEntry& entry);
protocol::RemoteVersion CreateRemote(const protocol::CreateRemoteRequest& request);
protocol::DescribedTable DescribeRemote(Job& job, const protocol::RemoteVersion& version);

}  // namespace firn::engine
