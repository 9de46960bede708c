#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "common/keyring.h"
#include "common/lru_cache.h"
#include "storage/object_store.h"

namespace firn::storage {

// Sends each URL, in any spelling, to the store for its scheme, or for its key in the thread's current keyring.
class AnyStore : public ObjectStore {
 public:
  AnyStore();

  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) override;
  std::unique_ptr<OutputFile> Create(const std::string& url) override;
  std::unique_ptr<OutputFile> Replace(const std::string& url) override;
  std::vector<std::string> List(const std::string& folder, int depth) override;
  void Delete(const std::string& url) override;

  // Returns a mark, such as "5f0c+". A URL with the mark in front goes to the store that `make` gave when `name` was
  // first seen. So credentials follow a table's paths through every cache, and serve no other table.
  std::string Mount(const std::string& name, const std::function<std::unique_ptr<ObjectStore>()>& make);

 private:
  using Store = std::shared_ptr<ObjectStore>;

  std::pair<Store, std::string> Route(const std::string& url);
  Store StoreWith(const StoreKey& key, const std::string& url);

  Store local_;
  std::mutex mutex_;
  // By name or mark. Each is made at first use: looking for credentials can touch the network.
  std::map<std::string, Store> remote_;
  std::map<std::string, std::string> marks_;
  LruCache<Store> keyed_;  // Bounded, since keys are rotated.
};

}  // namespace firn::storage
