#pragma once

// A commit to another catalog. Once a request has been sent, the catalog's table may refer to its files, whatever we
// hear or fail to hear. So they are deleted only when the catalog has shown that the request can never take effect.

#include "engine/job.h"
#include "protocol/remote_messages.h"

namespace firn::engine {

protocol::RemoteCommitRequest::Reply CommitRemotely(Job& job, const protocol::RemoteCommitRequest& request);

}  // namespace firn::engine
