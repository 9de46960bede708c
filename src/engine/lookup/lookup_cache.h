#pragma once

#include <any>

#include "common/lru_cache.h"

namespace firn::engine {

// The parts of data files that lookups have read: footers, filters, page indexes, decoded pages and digests. A key
// starts with the file's path and a line break, or for a digest with its FileId.
class LookupCache {
 public:
  explicit LookupCache(size_t capacity_bytes) : capacity_bytes_(capacity_bytes), entries_(capacity_bytes) {}

  template <class Part>
  std::shared_ptr<const Part> Find(const std::string& key) {
    return As<Part>(entries_.Find(key));
  }

  // A part has a member ByteSize.
  template <class Part>
  std::shared_ptr<const Part> Put(const std::string& key, Part part) {
    const size_t bytes = part.ByteSize();
    return As<Part>(entries_.Put(key, std::move(part), bytes));
  }

  auto FindOrMake(const std::string& key, const auto& make) {
    auto found = Find<decltype(make())>(key);
    return found ? found : Put(key, make());
  }

  // One that is larger would push out too much else.
  bool Admits(size_t bytes) const { return bytes <= capacity_bytes_ / 2; }
  size_t used_bytes() { return entries_.used_bytes(); }
  void Clear() {
    entries_.EraseIf([](const std::string&) { return true; });
  }

 private:
  template <class Part>
  static std::shared_ptr<const Part> As(const std::shared_ptr<const std::any>& entry) {
    return entry ? std::shared_ptr<const Part>(entry, std::any_cast<Part>(entry.get())) : nullptr;
  }

  const size_t capacity_bytes_;
  LruCache<std::any> entries_;
};

}  // namespace firn::engine
