#include "engine/lookup/digests.h"

#include <algorithm>

namespace firn::engine {
namespace {

struct Digest {
  size_t ByteSize() const { return entries.size() * sizeof(uint64_t); }

  std::vector<uint64_t> entries;  // Sorted. Each has a hash in its high half, and a position in its low half.
};

std::string DigestKey(const std::string& index, protocol::FileId file) { return std::to_string(file) + "\n" + index; }

}  // namespace

void KeepDigest(Job& job, const protocol::DigestRequest& request) {
  Digest digest{std::vector<uint64_t>(request.hashes.size() / sizeof(uint32_t))};
  for (size_t position = 0; position < digest.entries.size(); ++position) {
    const uint64_t hash = Load<uint32_t>(request.hashes.data() + position * sizeof(uint32_t));
    digest.entries[position] = hash << 32 | position;
  }
  std::ranges::sort(digest.entries);
  job.engine.lookup_cache.Put(DigestKey(request.index, request.file), std::move(digest));
}

bool HasRoomForDigests(Job& job, int64_t rows) {
  return rows <= UINT32_MAX && job.engine.lookup_cache.Admits(rows * sizeof(uint64_t));
}

std::optional<std::vector<uint64_t>> SearchDigest(Job& job, const protocol::KeyHash& key, protocol::FileId file) {
  const auto digest = job.engine.lookup_cache.Find<Digest>(DigestKey(key.index, file));
  if (!digest) return std::nullopt;
  std::vector<uint64_t> positions;
  for (const uint64_t entry :
       std::ranges::equal_range(digest->entries, uint64_t{key.hash}, {}, [](uint64_t one) { return one >> 32; }))
    positions.push_back(entry & UINT32_MAX);
  return positions;
}

}  // namespace firn::engine
