#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <exception>

#include "storage/object_store.h"

namespace firn::engine {

// One of our files as a stream of Arrow's. Its writers write from destructors too, so a failure is kept here and raised
// by Check.
class OutputSink : public arrow::io::OutputStream {
 public:
  explicit OutputSink(std::unique_ptr<storage::OutputFile> output) : output_(std::move(output)) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t count) override {
    position_ += count;
    buffer_.append(static_cast<const char*>(data), count);
    if (buffer_.size() >= kWriteBufferBytes) Drain();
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
  void Abandon() { output_ = nullptr; }

 private:
  static constexpr size_t kWriteBufferBytes = 256 << 10;

  void Drain() {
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
  std::exception_ptr failure_;
};

}  // namespace firn::engine
