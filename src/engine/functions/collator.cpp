#include "engine/functions/collator.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <array>
#include <clocale>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include <algorithm>
#include "common/text.h"
#include "engine/memory_ceiling.h"
#include "protocol/engine_values.h"

namespace firn::engine {
namespace {

// After an upgrade of the system, a new engine may have loaded another library than the running server has.
void RequireSameVersion(const protocol::Collation& collation, const std::string& version) {
  if (version == collation.version) return;
  throw InternalError("collation " + Quoted(collation.locale) + " has version " + collation.version +
                      " in the server, and " + version + " in the engine");
}

class LibcCollator : public Collator {
 public:
  explicit LibcCollator(const protocol::Collation& collation) {
    RequireSameVersion(collation, gnu_get_libc_version());
    locale_ = newlocale(LC_COLLATE_MASK, collation.locale.c_str(), nullptr);
    if (locale_ == nullptr) throw InternalError("the engine cannot open locale " + Quoted(collation.locale));
  }

  void MakeSortKey(std::string_view /*text*/, std::string& /*key*/) const override {
    throw InternalError("the C library has no sort keys that can be trusted");
  }

 private:
  int Collate(std::string_view a, std::string_view b) const override {
    std::array<char, kShortTextBytes> space;
    if (a.size() + b.size() + 2 > space.size())
      return strcoll_l(std::string(a).c_str(), std::string(b).c_str(), locale_);
    char* second = std::ranges::copy(a, space.data()).out;
    *second++ = 0;
    *std::ranges::copy(b, second).out = 0;
    return strcoll_l(space.data(), second, locale_);
  }

  static constexpr size_t kShortTextBytes = 1024;  // strcoll needs copies that end in a zero byte.

  locale_t locale_;
};

// The engine is built once for all servers, so it cannot link their ICU, whose every version has names of its own.
class IcuLibrary {
 public:
  using Handle = void*;
  using Status = int;  // Above zero for a failure.

  explicit IcuLibrary(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) throw InternalError("the engine cannot load " + Quoted(path));
    suffix_ = "_" + std::to_string(std::stoi(path.substr(path.rfind(".so.") + std::strlen(".so."))));
    Find(open, "ucol_open");
    Find(open_rules, "ucol_openRules");
    Find(get_rules, "ucol_getRules");
    Find(get_version, "ucol_getVersion");
    Find(version_to_string, "u_versionToString");
    Find(from_utf8, "u_strFromUTF8");
    Find(collate, "ucol_strcollUTF8");
    Find(get_sort_key, "ucol_getSortKey");
  }

  std::u16string ToUtf16(std::string_view text) const {
    std::u16string wide(text.size(), 0);
    int32_t length = 0;
    Status status = 0;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size.
    from_utf8(wide.data(), Size(wide), &length, text.data(), Size(text), &status);
    if (status > 0) throw InternalError("ICU cannot read a text");
    wide.resize(length);
    return wide;
  }

  static int32_t Size(const auto& text) { return static_cast<int32_t>(text.size()); }

  Handle (*open)(const char*, Status*) = nullptr;
  Handle (*open_rules)(const char16_t*, int32_t, int, int, void*, Status*) = nullptr;
  const char16_t* (*get_rules)(Handle, int32_t*) = nullptr;
  void (*get_version)(Handle, uint8_t*) = nullptr;
  void (*version_to_string)(const uint8_t*, char*) = nullptr;
  char16_t* (*from_utf8)(char16_t*, int32_t, int32_t*, const char*, int32_t, Status*) = nullptr;
  int (*collate)(Handle, const char*, int32_t, const char*, int32_t, Status*) = nullptr;
  int32_t (*get_sort_key)(Handle, const char16_t*, int32_t, char*, int32_t) = nullptr;

 private:
  template <class Function>
  void Find(Function*& function, const std::string& name) {
    function = reinterpret_cast<Function*>(dlsym(library_, (name + suffix_).c_str()));
    if (function == nullptr) throw InternalError("the server's ICU has no " + name + suffix_);
  }

  void* library_;
  std::string suffix_;
};

class IcuCollator : public Collator {
 public:
  explicit IcuCollator(const protocol::Collation& collation) : icu_(collation.icu_library) {
    IcuLibrary::Status status = 0;
    handle_ = icu_.open(collation.locale.c_str(), &status);
    if (status > 0) throw InternalError("the engine cannot open ICU's locale " + Quoted(collation.locale));
    RequireSameVersion(collation, Version());
    if (!collation.icu_rules.empty()) AddRules(collation.icu_rules);
  }

  void MakeSortKey(std::string_view text, std::string& key) const override {
    constexpr int kUsualBytesPerByte = 2;
    CheckMayAllocate(text.size(), /*copies=*/3 * kUsualBytesPerByte);
    const std::u16string wide = icu_.ToUtf16(text);
    size_t size = kUsualBytesPerByte * text.size();
    do {
      key.resize(size);
      size = icu_.get_sort_key(handle_, wide.data(), IcuLibrary::Size(wide), key.data(), IcuLibrary::Size(key));
    } while (size > key.size());
    if (size == 0) throw InternalError("ICU cannot make a sort key");
    key.resize(size);
    key += text;  // ICU's key ends in its only zero byte.
  }

 private:
  std::string Version() const {
    std::array<uint8_t, 4> numbers{};
    std::array<char, 20> text{};
    icu_.get_version(handle_, numbers.data());
    icu_.version_to_string(numbers.data(), text.data());
    return text.data();
  }

  // As in PostgreSQL, they follow the locale's own.
  void AddRules(const std::string& added) {
    constexpr int kDefaultMode = -1;
    constexpr int kDefaultStrength = 2;
    int32_t length = 0;
    const char16_t* own = icu_.get_rules(handle_, &length);
    const std::u16string rules = std::u16string(own, length) + icu_.ToUtf16(added);
    IcuLibrary::Status status = 0;
    handle_ = icu_.open_rules(rules.data(), IcuLibrary::Size(rules), kDefaultMode, kDefaultStrength, nullptr, &status);
    if (status > 0) throw InternalError("ICU does not take the rules of a collation");
  }

  int Collate(std::string_view a, std::string_view b) const override {
    IcuLibrary::Status status = 0;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the sizes.
    const int order = icu_.collate(handle_, a.data(), IcuLibrary::Size(a), b.data(), IcuLibrary::Size(b), &status);
    if (status > 0) throw InternalError("ICU cannot compare two texts");
    return order;
  }

  const IcuLibrary icu_;
  IcuLibrary::Handle handle_ = nullptr;
};

std::unique_ptr<Collator> OpenCollator(const protocol::Collation& collation) {
  if (collation.icu_library.empty()) return std::make_unique<LibcCollator>(collation);
  return std::make_unique<IcuCollator>(collation);
}

}  // namespace

const Collator& Collator::Of(std::string_view description) {
  using Collators = std::map<std::string, std::unique_ptr<Collator>, std::less<>>;
  static std::mutex mutex;
  static Collators opened;
  thread_local const Collators::value_type* last = nullptr;  // Functions ask for each row.
  if (last == nullptr || last->first != description) {
    const std::lock_guard lock(mutex);
    auto found = opened.find(description);
    if (found == opened.end())
      found = opened.emplace(description, OpenCollator(protocol::Decode<protocol::Collation>(description))).first;
    last = &*found;
  }
  return *last->second;
}

}  // namespace firn::engine
