#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>

namespace firn {

// Growable bytes. Unlike std::string, appends are inlined and new space is not zeroed.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer& other) { Append(other.view()); }
  Buffer(Buffer&& other) noexcept { Swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    Swap(other);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  char* data() { return data_; }
  const char* data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view view() const { return {data_, size_}; }

  // Adds `count` unset bytes and returns their start.
  char* Extend(size_t count) {
    if (count > capacity_ - size_ || data_ == nullptr) Grow(count);
    char* start = data_ + size_;
    size_ += count;
    return start;
  }
  void Reserve(size_t count) {
    if (count > capacity_ - size_) Grow(count);
  }

  void Append(std::string_view bytes) {
    if (!bytes.empty()) std::memcpy(Extend(bytes.size()), bytes.data(), bytes.size());
  }
  template <class T>
  void AppendValue(T value) {
    std::memcpy(Extend(sizeof value), &value, sizeof value);
  }
  void Truncate(size_t size) { size_ = std::min(size_, size); }

 private:
  void Swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  [[gnu::noinline]] void Grow(size_t count) {
    const size_t capacity = std::max({size_ + count, capacity_ + capacity_ / 2, size_t{32}});
    void* grown = std::realloc(data_, capacity);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = static_cast<char*>(grown);
    capacity_ = capacity;
  }

  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace firn
