#include "engine/lookup/paged_file.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/page_index.h>
#include <parquet/statistics.h>

#include <bit>

#include "engine/external/arrow_input.h"
#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

constexpr size_t kParsedBytesPerFooterByte = 10;
constexpr int64_t kFilterBlockBytes = 32;

// A filter is a short header, and then a power of two of bytes. One of another size is not used.
ByteRange FilterBitsOf(const parquet::ColumnChunkMetaData& chunk) {
  const int64_t length = chunk.bloom_filter_length().value_or(0);
  const auto bits = static_cast<int64_t>(std::bit_floor(static_cast<uint32_t>(length)));
  const int64_t header = length - bits;
  if (!chunk.bloom_filter_offset() || bits < kFilterBlockBytes || header <= 0 || header >= kFilterBlockBytes) return {};
  return {*chunk.bloom_filter_offset() + header, bits};
}

}  // namespace

size_t ChunkPages::PageAt(uint64_t position) const {
  return std::ranges::upper_bound(pages, position, {}, [](const Page& page) { return page.rows.end; }) - pages.begin();
}

size_t PagedFile::Footer::ByteSize() const { return metadata->size() * kParsedBytesPerFooterByte; }

auto PagedFile::Cached(const std::string& key, const auto& read) {
  try {
    return cache().FindOrMake(key, read);
  } catch (const parquet::ParquetException& error) {
    throw DamagedFile(file_.path, error.what());
  }
}

PagedFile::PagedFile(Engine& engine, const iceberg::DataFile& file) : engine_(engine), file_(file) {
  footer_ = Cached(file.path, [&] { return ReadFooter(); });
}

std::unique_ptr<storage::InputFile> PagedFile::Open() const {
  const bool has_size = !file_.size_may_be_wrong && file_.bytes > 0;
  return engine_.data_files.Open(file_.path, has_size ? std::optional(file_.bytes) : std::nullopt);
}

PagedFile::Footer PagedFile::ReadFooter() const {
  Footer footer{.metadata = parquet::ReadMetaData(ToArrowInput(Open())),
                .is_ours = iceberg::FileTag::Of(file_.path).has_value()};
  int64_t rows = 0;
  for (int group = 0; group < footer.metadata->num_row_groups(); ++group) {
    const int64_t count = footer.metadata->RowGroup(group)->num_rows();
    if (count < 0 || count > file_.record_count - rows) throw parquet::ParquetException("it has too many rows");
    footer.row_groups.push_back({static_cast<uint64_t>(rows), static_cast<uint64_t>(rows + count)});
    rows += count;
  }
  return footer;
}

size_t PagedFile::GroupAt(uint64_t position) const {
  const auto group = std::ranges::upper_bound(row_groups(), position, {}, &RowRange::end);
  if (group == row_groups().end()) throw DamagedFile(file_.path, "it has too few rows");
  return group - row_groups().begin();
}

std::string PagedFile::Read(ByteRange range) {
  if (!input_) input_ = Open();
  if (range.offset < 0 || range.size < 0 || range.size > input_->size() - range.offset)
    throw DamagedFile(file_.path, "it refers to bytes past its end");
  CheckMayAllocate(range.size, /*copies=*/4);
  std::string bytes(range.size, 0);
  if (range.size > 0) input_->ReadAt(range.offset, range.size, bytes.data());
  return bytes;
}

// A column may have been widened since its pages were decoded, so the key has its kind.
std::string PagedFile::KeyOf(char part, Leaf leaf, int64_t number) const {
  return file_.path + '\n' + part + static_cast<char>(leaf.type->kind) + LittleEndian(leaf.index) +
         LittleEndian(number);
}

// Others' bounds on UUIDs may be in another order: see iceberg/uuid_order.h.
iceberg::ValueRange PagedFile::RangeOf(Leaf leaf, std::string_view lower, std::string_view upper) const {
  if (leaf.type->kind == iceberg::Kind::kUuid && !is_ours()) return {};
  const parquet::ColumnDescriptor& column = *schema().Column(leaf.index);
  return {.lower = DecodeBound(column, *leaf.type, lower), .upper = DecodeBound(column, *leaf.type, upper)};
}

std::shared_ptr<const LeafSummary> PagedFile::Summary(Leaf leaf) {
  return Cached(KeyOf('s', leaf), [&] {
    LeafSummary summary;
    for (int i = 0; i < footer_->metadata->num_row_groups(); ++i) {
      const auto row_group = footer_->metadata->RowGroup(i);
      const auto chunk = row_group->ColumnChunk(leaf.index);
      LeafSummary::Group& group = summary.groups.emplace_back();
      group.filter = FilterBitsOf(*chunk);
      const auto statistics = chunk->is_stats_set() ? chunk->statistics() : nullptr;
      if (!statistics) continue;
      if (statistics->HasMinMax()) group.values = RangeOf(leaf, statistics->EncodeMin(), statistics->EncodeMax());
      if (!statistics->HasNullCount()) continue;
      group.values.may_have_nulls = statistics->null_count() != 0;
      group.values.may_have_values = statistics->null_count() != row_group->num_rows();
    }
    return summary;
  });
}

void PagedFile::AddPageBounds(Leaf leaf, parquet::IndexLocation location, ChunkPages& chunk) {
  const std::string bytes = Read({location.offset, location.length});
  const auto index = parquet::ColumnIndex::Make(*schema().Column(leaf.index), bytes.data(), bytes.size(),
                                                parquet::default_reader_properties());
  if (index->null_pages().size() != chunk.pages.size()) throw parquet::ParquetException("its page indexes disagree");
  for (size_t i = 0; i < chunk.pages.size(); ++i) {
    if (index->null_pages()[i]) continue;
    iceberg::ValueRange& values = chunk.pages[i].values;
    values = RangeOf(leaf, index->encoded_min_values().at(i), index->encoded_max_values().at(i));
    values.may_have_nulls = !index->has_null_counts() || index->null_counts().at(i) != 0;
  }
}

ChunkPages PagedFile::ReadPages(Leaf leaf, size_t group) {
  const auto row_group = footer_->metadata->RowGroup(static_cast<int>(group));
  const auto stored = row_group->ColumnChunk(leaf.index);
  const RowRange rows = row_groups()[group];
  int64_t start = stored->data_page_offset();
  if (stored->has_dictionary_page() && stored->dictionary_page_offset() > 0)
    start = std::min(start, stored->dictionary_page_offset());
  ChunkPages chunk{stored->compression(), stored->num_values()};
  const auto location = stored->GetOffsetIndexLocation();
  if (!location) {
    chunk.pages.push_back({{start, stored->total_compressed_size()}, rows});
    return chunk;
  }
  const std::string bytes = Read({location->offset, location->length});
  const auto index = parquet::OffsetIndex::Make(bytes.data(), bytes.size(), parquet::default_reader_properties());
  for (const parquet::PageLocation& page : index->page_locations()) {
    const uint64_t first = rows.first + page.first_row_index;
    const bool is_in_order =
        chunk.pages.empty() ? first == rows.first : first >= chunk.pages.back().rows.first && first <= rows.end;
    if (!is_in_order) throw parquet::ParquetException("its page index is out of order");
    if (!chunk.pages.empty()) chunk.pages.back().rows.end = first;
    chunk.pages.push_back({{page.offset, page.compressed_page_size}, {first, rows.end}});
  }
  if (chunk.pages.empty()) throw parquet::ParquetException("its page index is empty");
  chunk.dictionary = {start, chunk.pages[0].bytes.offset - start};
  if (const auto bounds = stored->GetColumnIndexLocation()) AddPageBounds(leaf, *bounds, chunk);
  return chunk;
}

std::shared_ptr<const ChunkPages> PagedFile::Pages(Leaf leaf, size_t group) {
  return Cached(KeyOf('i', leaf, static_cast<int64_t>(group)), [&] { return ReadPages(leaf, group); });
}

std::shared_ptr<const LeafPage> PagedFile::Page(Leaf leaf, const ChunkPages& chunk, size_t page) {
  const ChunkPages::Page& wanted = chunk.pages.at(page);
  ++pages_read_;
  return Cached(KeyOf('p', leaf, wanted.bytes.offset), [&] {
    const parquet::ColumnDescriptor& column = *schema().Column(leaf.index);
    const auto bytes = arrow::Buffer::FromString(Read(chunk.dictionary) + Read(wanted.bytes));
    const auto reader = parquet::ColumnReader::Make(
        &column, parquet::PageReader::Open(std::make_shared<arrow::io::BufferReader>(bytes), chunk.entries, chunk.codec,
                                           parquet::default_reader_properties(), column));
    LeafPage decoded = DecodePage(*reader, *leaf.type, wanted.rows.size());
    if (decoded.rows() != wanted.rows.size()) throw parquet::ParquetException("a page has the wrong number of rows");
    return decoded;
  });
}

}  // namespace firn::engine
