#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace firn {

// A cache of immutable values that evicts the least recently used ones to stay within a budget of bytes. Values are
// shared pointers, so eviction never frees one that is in use. May be shared between threads.
template <class Value>
class LruCache {
 public:
  using Shared = std::shared_ptr<const Value>;

  explicit LruCache(size_t capacity_bytes) : capacity_(capacity_bytes) {}

  // Null when absent.
  Shared Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // `bytes` is the caller's estimate of the value's size. An entry that `key` already has is not replaced. The newest
  // entry is kept even if it exceeds the budget by itself.
  Shared Put(const std::string& key, Value value, size_t bytes) {
    Shared pointer = std::make_shared<const Value>(std::move(value));
    bytes += 2 * key.size() + kOverheadBytes;
    const std::lock_guard lock(mutex_);
    if (index_.contains(key)) return pointer;
    entries_.push_front({key, pointer, bytes});
    index_.emplace(key, entries_.begin());
    used_ += bytes;
    while (used_ > capacity_ && entries_.size() > 1) {
      used_ -= entries_.back().bytes;
      index_.erase(entries_.back().key);
      entries_.pop_back();
    }
    return pointer;
  }

  void Erase(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    used_ -= found->second->bytes;
    entries_.erase(found->second);
    index_.erase(found);
  }

  void EraseIf(const auto& has_unwanted_key) {
    const std::lock_guard lock(mutex_);
    entries_.remove_if([&](const Entry& entry) {
      if (!has_unwanted_key(entry.key)) return false;
      used_ -= entry.bytes;
      index_.erase(entry.key);
      return true;
    });
  }

  size_t used_bytes() {
    const std::lock_guard lock(mutex_);
    return used_;
  }

 private:
  static constexpr size_t kOverheadBytes = 200;

  struct Entry {
    std::string key;
    Shared value;
    size_t bytes;
  };

  const size_t capacity_;
  std::mutex mutex_;
  size_t used_ = 0;
  std::list<Entry> entries_;  // Most recently used first.
  std::unordered_map<std::string, typename std::list<Entry>::iterator> index_;
};

}  // namespace firn
