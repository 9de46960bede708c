// Parquet files and Iceberg tables, which the engine reads.

#include "common/text.h"
#include "postgres/files/convert.h"
#include "postgres/files/file_rows.h"
#include "postgres/table/external_types.h"
#include "postgres/types/decode.h"
#include "postgres/types/nested_jsonb.h"

namespace firn {
namespace {

class TypedFiles : public FileRows {
 public:
  TypedFiles(const protocol::ExternalSource& source, const FileOptions& options)
      : table_(AskEngine(protocol::DescribeRequest{source}, {})), convention_(options) {
    convention_.has_json_in_strings = true;
    for (const iceberg::Field& field : table_.schema) names_.push_back(field.name);
    if (const auto* path = std::get_if<protocol::TablePath>(&table_.version)) file = path->path;
  }

  bool Next(Values& values) override {
    while (next_ == batch_.rows) {
      if (!call_ || !call_->ReceiveBatch(batch_)) {
        call_ = nullptr;
        return false;
      }
      for (size_t i = 0; i < codecs_.size(); ++i) CheckColumnShape(codecs_[i], batch_.columns[i]);
      next_ = 0;
    }
    const size_t row = next_++;
    ++line;
    // The two columns after the targets' are the file's index and the row's number in it.
    if (const auto* plain = std::get_if<protocol::ParquetFiles>(&table_.version)) {
      file = plain->urls.at(batch_.columns[codecs_.size()].At<int64_t>(row));
      line = batch_.columns.back().At<int64_t>(row) + 1;
    }
    values.resize(targets_.size());
    for (size_t i = 0; i < targets_.size(); ++i) WithPlaceInErrors(targets_[i], [&] { values[i] = ValueAt(i, row); });
    return true;
  }

 private:
  std::string InferType(size_t column, const TypeHome& home) override {
    return MakeColumnType(home, table_.schema[column]);
  }

  void BeginRows() override {
    protocol::QueryRequest request;
    protocol::TableScan& scan = request.scans.emplace_back(protocol::TableView{.external = table_.version});
    std::vector<std::string> outputs;
    codecs_.clear();
    for (const TargetColumn& target : targets_) {
      iceberg::Field& field = scan.columns.emplace_back(table_.schema[*target.source]);
      field.name = std::format("c{}", outputs.size());
      outputs.push_back(field.name);
      codecs_.push_back(JsonbCodec(field.type, memory_.get()));
    }
    outputs.insert(outputs.end(), {protocol::kFileIndexSql, "file_row_number"});
    request.sql = std::format("SELECT {} FROM {}('0')", Join(outputs, ", "), protocol::kScanFunction);
    call_ = StartQuery(std::move(request));
  }

  std::optional<std::string> ValueAt(size_t index, size_t row) const {
    const protocol::Column& column = batch_.columns[index];
    const Codec& codec = codecs_[index];
    const TargetColumn& target = targets_[index];
    if (column.IsNull(row)) return std::nullopt;
    // Older Parquet writers store text as BYTE_ARRAY without the STRING annotation, so it arrives as bytea.
    if (codec.storage == Storage::kText ||
        (codec.storage == Storage::kBytea && target.kind == TargetType::Kind::kText)) {
      return Convert({Cell::Kind::kString, std::string(column.BytesAt(row))}, target, convention_);
    }
    Cell::Kind kind = Cell::Kind::kText;
    if (codec.type.IsNested()) kind = Cell::Kind::kNested;
    if (codec.type.IsFloating() || codec.type.kind == iceberg::Kind::kDecimal) kind = Cell::Kind::kNumber;
    return Convert({kind, ToUtf8(Pg([&] { return ValueText(codec, column, row); }))}, target, convention_);
  }

  const protocol::DescribeRequest::Reply table_;
  Convention convention_;
  OwnedContext memory_;
  std::vector<Codec> codecs_;
  std::unique_ptr<EngineCall> call_;
  protocol::Batch batch_;
  size_t next_ = 0;
};

}  // namespace

std::unique_ptr<FileRows> OpenTypedFiles(const protocol::ExternalSource& source, const FileOptions& options) {
  return std::make_unique<TypedFiles>(source, options);
}

}  // namespace firn
