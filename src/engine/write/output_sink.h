#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <exception>

#include "common/numbers.h"
#include "storage/object_store.h"
#include "storage/parquet_seal.h"

namespace firn::engine {

// Adapts a storage::OutputFile to Arrow's OutputStream. Arrow's writers also write from their destructors, where an
// exception would end the process. So Write never fails: the first error is kept, and Check throws it.
class OutputSink : public arrow::io::OutputStream {
 public:
  explicit OutputSink(std::unique_ptr<storage::OutputFile> output) : output_(std::move(output)) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t count) override {
    position_ += count;
    buffer_.append(static_cast<const char*>(data), count);
    if (buffer_.size() >= kWriteBufferBytes && !holds_footer_) Drain();
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  int64_t position() const { return position_; }
  void Check() const {
    if (failure_) std::rethrow_exception(failure_);
  }
  void Commit() {
    Drain();
    Check();
    output_->Commit();
  }
  // For a Parquet file. `close` writes the footer, which is held back so that the file's checksums can be inserted
  // before it (storage/parquet_seal.h).
  void SealFooter(const auto& close) {
    holds_footer_ = true;
    close();
    constexpr size_t kEndBytes = 8;  // The footer's length, and "PAR1".
    const size_t start = buffer_.size() - kEndBytes - Load<uint32_t>(&buffer_[buffer_.size() - kEndBytes]);
    const std::string footer = buffer_.substr(start);
    buffer_.resize(start);
    Drain();
    buffer_ = seal_.Finish(footer);
    position_ += std::ssize(buffer_);
    buffer_ += footer;
  }
  // Discards the file unless it was committed. Later writes are ignored.
  void Abandon() { output_ = nullptr; }

 private:
  static constexpr size_t kWriteBufferBytes = 256 << 10;

  void Drain() {
    seal_.Add(buffer_);
    try {
      if (output_ && !failure_) output_->Write(buffer_);
    } catch (...) {
      failure_ = std::current_exception();
    }
    buffer_.clear();
  }

  std::unique_ptr<storage::OutputFile> output_;
  std::string buffer_;
  int64_t position_ = 0;
  storage::SealMaker seal_;
  bool holds_footer_ = false;
  std::exception_ptr failure_;
};

}  // namespace firn::engine
