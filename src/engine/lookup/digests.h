#pragma once

// The hashes of a computed key, for each row of a file. protocol::KeyHash says why.

#include "engine/job.h"
#include "protocol/lookup_messages.h"

namespace firn::engine {

void KeepDigest(Job& job, const protocol::DigestRequest& request);

// Whether a digest of this many rows would be kept.
bool HasRoomForDigests(Job& job, int64_t rows);

// The positions of the rows with that hash, ascending. Nothing if the file has no digest.
std::optional<std::vector<uint64_t>> SearchDigest(Job& job, const protocol::KeyHash& key, protocol::FileId file);

}  // namespace firn::engine
