// A value's bits all lie in one block of 32 bytes. Arrow's class needs the whole filter in memory, which a large
// table's filters do not fit, so this tests single blocks as Parquet's specification describes.

#include "engine/lookup/bloom_filters.h"

namespace firn::engine {
namespace {

constexpr int64_t kBlockBytes = 32;
constexpr std::array<uint32_t, 8> kSalts = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                            0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};

// For more values than this, one read of a whole filter is quicker.
constexpr size_t kFewValues = 4;
// Loading a leaf's filters costs about as much as this many lookups that read a block of each. So they are loaded only
// that often, and little is wasted if the cache keeps losing them.
constexpr uint32_t kLookupsPerLoad = 16;

struct Filters {
  size_t ByteSize() const { return bytes; }

  std::vector<std::string> groups;
  size_t bytes = 0;
};

int64_t BlockOffset(uint64_t hash, int64_t filter_bytes) {
  return static_cast<int64_t>((hash >> 32) * (filter_bytes / kBlockBytes) >> 32) * kBlockBytes;
}

bool BlockMayHave(const char* block, uint64_t hash) {
  for (const uint32_t salt : kSalts) {
    if ((Load<uint32_t>(block) >> (static_cast<uint32_t>(hash) * salt >> 27) & 1) == 0) return false;
    block += sizeof(uint32_t);
  }
  return true;
}

// Null if they are better left in the file.
std::shared_ptr<const Filters> FiltersInMemory(PagedFile& file, Leaf leaf, const LeafSummary& summary) {
  const std::string key = file.KeyOf('f', leaf);
  if (auto cached = file.cache().Find<Filters>(key)) return cached;
  if (++*summary.filter_misses % kLookupsPerLoad != 0) return nullptr;
  Filters filters;
  for (const LeafSummary::Group& group : summary.groups) filters.bytes += group.filter.size;
  if (!file.cache().Admits(filters.bytes)) return nullptr;
  for (const LeafSummary::Group& group : summary.groups) filters.groups.push_back(file.Read(group.filter));
  return file.cache().Put(key, std::move(filters));
}

}  // namespace

void KeepGroupsThatMayHave(PagedFile& file, Leaf leaf, const LeafSummary& summary,
                           const std::vector<iceberg::Literal>& values, std::vector<size_t>& groups) {
  if (groups.empty() || leaf.type->kind == iceberg::Kind::kBoolean) return;
  std::vector<uint64_t> hashes;
  hashes.reserve(values.size());
  for (const iceberg::Literal& value : values) hashes.push_back(BloomHash(*file.schema().Column(leaf.index), value));
  const auto filters = FiltersInMemory(file, leaf, summary);
  if (filters && hashes.size() == 1) {
    for (const size_t group : groups)
      __builtin_prefetch(filters->groups[group].data() + BlockOffset(hashes[0], summary.groups[group].filter.size));
  }
  std::erase_if(groups, [&](size_t group) {
    const ByteRange filter = summary.groups[group].filter;
    if (filter.size == 0) return false;
    const std::string whole = !filters && hashes.size() > kFewValues ? file.Read(filter) : "";
    const std::string& bits = filters ? filters->groups[group] : whole;
    return std::ranges::none_of(hashes, [&](uint64_t hash) {
      const int64_t offset = BlockOffset(hash, filter.size);
      return bits.empty() ? BlockMayHave(file.Read({filter.offset + offset, kBlockBytes}).data(), hash)
                          : BlockMayHave(&bits[offset], hash);
    });
  });
}

}  // namespace firn::engine
