#pragma once

// A data file that is read a page at a time. DuckDB can skip only whole row groups, and takes half a millisecond to
// start. Whatever is read stays in the engine's LookupCache, and the file is opened only if something is missing there.

#include <parquet/metadata.h>

#include <atomic>

#include "engine/engine.h"
#include "engine/lookup/leaf_values.h"
#include "iceberg/values/value_range.h"

namespace firn::engine {

// A leaf column that HasStandardForm for `type`.
struct Leaf {
  int index = 0;
  const iceberg::Type* type = nullptr;
};

struct ByteRange {
  int64_t offset = 0;
  int64_t size = 0;
};

// What the footer says of one leaf in each row group.
struct LeafSummary {
  struct Group {
    iceberg::ValueRange values;
    ByteRange filter;  // The bits of its bloom filter. Empty if it has none.
  };

  size_t ByteSize() const { return groups.size() * (sizeof(Group) + 64); }

  std::vector<Group> groups;
  // How many lookups have not found the filters in memory.
  std::shared_ptr<std::atomic<uint32_t>> filter_misses = std::make_shared<std::atomic<uint32_t>>();
};

// The data pages of one leaf in one row group. Without a page index, they count as one.
struct ChunkPages {
  struct Page {
    ByteRange bytes;
    RowRange rows;  // Positions in the file.
    iceberg::ValueRange values;
  };

  size_t ByteSize() const { return pages.size() * (sizeof(Page) + 64); }
  // The index of the page that has the row.
  size_t PageAt(uint64_t position) const;

  parquet::Compression::type codec{};
  int64_t entries = 0;
  ByteRange dictionary;
  std::vector<Page> pages;
};

// Throws Error if the file is damaged.
class PagedFile {
 public:
  PagedFile(Engine& engine, const iceberg::DataFile& file);

  const iceberg::DataFile& data_file() const { return file_; }
  const parquet::SchemaDescriptor& schema() const { return *footer_->metadata->schema(); }
  bool is_ours() const { return footer_->is_ours; }
  const std::vector<RowRange>& row_groups() const { return footer_->row_groups; }
  size_t GroupAt(uint64_t position) const;

  std::shared_ptr<const LeafSummary> Summary(Leaf leaf);
  std::shared_ptr<const ChunkPages> Pages(Leaf leaf, size_t group);
  std::shared_ptr<const LeafPage> Page(Leaf leaf, const ChunkPages& chunk, size_t page);
  int64_t pages_read() const { return pages_read_; }

  std::string Read(ByteRange range);
  // For the cache.
  std::string KeyOf(char part, Leaf leaf, int64_t number = 0) const;
  LookupCache& cache() const { return engine_.lookup_cache; }

 private:
  struct Footer {
    size_t ByteSize() const;

    std::shared_ptr<parquet::FileMetaData> metadata;
    std::vector<RowRange> row_groups;
    bool is_ours = false;
  };

  std::unique_ptr<storage::InputFile> Open() const;
  Footer ReadFooter() const;
  // Runs `read`, which calls the Parquet library, unless its result is in the cache.
  auto Cached(const std::string& key, const auto& read);
  iceberg::ValueRange RangeOf(Leaf leaf, std::string_view lower, std::string_view upper) const;
  void AddPageBounds(Leaf leaf, parquet::IndexLocation location, ChunkPages& chunk);
  ChunkPages ReadPages(Leaf leaf, size_t group);

  Engine& engine_;
  const iceberg::DataFile& file_;
  std::shared_ptr<const Footer> footer_;
  std::unique_ptr<storage::InputFile> input_;
  int64_t pages_read_ = 0;
};

}  // namespace firn::engine
