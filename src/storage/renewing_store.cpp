#include "storage/renewing_store.h"

#include <mutex>

#include "common/error.h"
#include "common/url.h"

namespace firn::storage {
namespace {

constexpr auto kRenewalMargin = std::chrono::seconds(10);

class RenewingStore : public ObjectStore {
 public:
  using SharedStore = std::shared_ptr<ObjectStore>;

  RenewingStore(Lease first, std::function<Lease()> renew) : lease_(std::move(first)), renew_(std::move(renew)) {}

  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) override;
  std::unique_ptr<OutputFile> Create(const std::string& /*url*/) override { throw ReadOnly(); }
  std::unique_ptr<OutputFile> Replace(const std::string& /*url*/) override { throw ReadOnly(); }
  std::vector<ListedFile> List(const std::string& /*folder*/, int /*depth*/) override { throw ReadOnly(); }
  std::vector<std::string> ListFolders(const std::string& /*folder*/) override { throw ReadOnly(); }
  void Delete(const std::string& /*url*/) override { throw ReadOnly(); }

  // Calls `work(store)`, and once more under a new lease if the store refuses.
  void WithStore(const std::string& url, const auto& work) {
    const SharedStore store = StoreOf(url, nullptr);
    try {
      work(store);
      return;
    } catch (const Error& error) {
      if (error.code != sqlstate::kInsufficientPrivilege) throw;
    }
    work(StoreOf(url, store));
  }

 private:
  static Error ReadOnly() { return InternalError("a catalog's credentials are for reading its files only"); }

  // `refused` is a store that has just been denied access, or null. If another thread has replaced that store already,
  // the lease is not renewed a second time.
  SharedStore StoreOf(const std::string& url, const SharedStore& refused) {
    const std::lock_guard lock(mutex_);
    if (std::chrono::system_clock::now() > lease_.expiry - kRenewalMargin || (refused && refused == Current(url))) {
      lease_ = renew_();
      stores_.clear();
    }
    return Current(url);
  }

  SharedStore Current(const std::string& url) {
    const std::string prefix = lease_.PrefixFor(url);
    SharedStore& store = stores_[CloudStoreName(url) + " " + prefix];
    if (!store) store = MakeCloudStore(url, lease_.by_prefix[prefix]);
    return store;
  }

  std::mutex mutex_;
  Lease lease_;
  std::function<Lease()> renew_;
  std::map<std::string, SharedStore> stores_;
};

class RenewingInput : public InputFile {
 public:
  RenewingInput(RenewingStore& stores, std::string url, std::optional<int64_t> size)
      : stores_(stores), url_(std::move(url)), size_(size) {
    stores_.WithStore(url_, [&](const auto& store) {
      const auto file = FileIn(store);
      size_ = file->size();
      version_ = file->version();
    });
  }

  int64_t size() const override { return size_.value_or(0); }
  std::string version() const override { return version_; }
  void ReadAt(int64_t offset, int64_t count, void* out) override {
    stores_.WithStore(url_, [&](const auto& store) { FileIn(store)->ReadAt(offset, count, out); });
  }

 private:
  std::shared_ptr<InputFile> FileIn(const RenewingStore::SharedStore& store) {
    const std::lock_guard lock(mutex_);
    if (store != store_) file_ = store->Open(url_, size_);
    store_ = store;
    return file_;
  }

  RenewingStore& stores_;
  const std::string url_;
  std::optional<int64_t> size_;
  std::string version_;
  std::mutex mutex_;
  RenewingStore::SharedStore store_;
  std::shared_ptr<InputFile> file_;
};

std::unique_ptr<InputFile> RenewingStore::Open(const std::string& url, std::optional<int64_t> size) {
  return std::make_unique<RenewingInput>(*this, url, size);
}

}  // namespace

std::string Lease::PrefixFor(const std::string& url) const {
  std::string prefix;
  for (const auto& [candidate, properties] : by_prefix) {
    if (url.starts_with(CanonicalUrl(candidate)) && candidate.size() > prefix.size()) prefix = candidate;
  }
  return prefix;
}

std::unique_ptr<ObjectStore> MakeRenewingStore(Lease first, std::function<Lease()> renew) {
  return std::make_unique<RenewingStore>(std::move(first), std::move(renew));
}

}  // namespace firn::storage
