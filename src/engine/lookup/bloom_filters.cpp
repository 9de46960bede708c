// A value's bits all lie in one block of 32 bytes. Arrow's class needs the whole filter in memory, which a large
// table's filters do not fit, so this tests single blocks as Parquet's specification describes.

#include "engine/lookup/bloom_filters.h"

namespace firn::engine {
namespace {

constexpr int64_t kBlockBytes = 32;
constexpr std::array<uint32_t, 8> kSalts = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                            0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};

// A lookup that tests more blocks than this is wide. It would be quicker with the leaf's filters in memory.
constexpr size_t kFewBlocks = 4;
// Loading those costs about as much as this many wide lookups. So if the cache keeps losing them, little is wasted.
constexpr uint32_t kWideProbesPerLoad = 16;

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
std::shared_ptr<const Filters> FiltersInMemory(PagedFile& file, Leaf leaf, const LeafSummary& summary, size_t blocks) {
  const std::string key = file.KeyOf('f', leaf);
  if (auto cached = file.cache().Find<Filters>(key)) return cached;
  if (blocks <= kFewBlocks || ++*summary.wide_probes % kWideProbesPerLoad != 0) return nullptr;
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
  const auto filters = FiltersInMemory(file, leaf, summary, groups.size() * hashes.size());
  std::erase_if(groups, [&](size_t group) {
    const ByteRange filter = summary.groups[group].filter;
    if (filter.size == 0) return false;
    const std::string whole = !filters && hashes.size() > kFewBlocks ? file.Read(filter) : "";
    const std::string& bits = filters ? filters->groups[group] : whole;
    return std::ranges::none_of(hashes, [&](uint64_t hash) {
      const int64_t offset = BlockOffset(hash, filter.size);
      return bits.empty() ? BlockMayHave(file.Read({filter.offset + offset, kBlockBytes}).data(), hash)
                          : BlockMayHave(&bits[offset], hash);
    });
  });
}

}  // namespace firn::engine
