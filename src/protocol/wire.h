#pragma once

// The binary form of messages. Both processes come from one build, so it has no tags and is no stored format.
// A struct takes part by listing its members with FIRN_FIELDS.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "common/buffer.h"
#include "common/error.h"
#include "common/numbers.h"

namespace firn::protocol {

template <class T>
concept CopiedAsBytes = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Int128> || std::is_empty_v<T>;

template <class T>
concept HasFields = requires(T value) { value.WithFields([](const auto & ...) {}); };

class Encoder {
 public:
  explicit Encoder(Buffer& out) : out_(out) {}

  void Put(const CopiedAsBytes auto& value) {
    if constexpr (!std::is_empty_v<std::remove_cvref_t<decltype(value)>>) out_.AppendValue(value);
  }
  void Put(const HasFields auto& value) {
    value.WithFields([&](const auto&... members) { (Put(members), ...); });
  }
  void Put(const std::string& text) { PutBytes(text); }
  void Put(const Buffer& bytes) { PutBytes(bytes.view()); }
  template <class T, size_t N>
  void Put(const std::array<T, N>& items) {
    for (const T& item : items) Put(item);
  }
  template <class T>
  void Put(const std::vector<T>& items) {
    Put(uint64_t{items.size()});
    for (const T& item : items) Put(item);
  }
  template <class K, class V>
  void Put(const std::map<K, V>& items) {
    Put(uint64_t{items.size()});
    for (const auto& [key, value] : items) {
      Put(key);
      Put(value);
    }
  }
  template <class T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }
  template <class... T>
  void Put(const std::variant<T...>& value) {
    Put(static_cast<uint8_t>(value.index()));
    std::visit([&](const auto& alternative) { Put(alternative); }, value);
  }

 private:
  void PutBytes(std::string_view bytes) {
    Put(uint64_t{bytes.size()});
    out_.Append(bytes);
  }

  Buffer& out_;
};

// Fills default-constructed values. Throws Error if the bytes run out.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <CopiedAsBytes T>
  void Get(T& value) {
    if constexpr (!std::is_empty_v<T>) value = Load<T>(Take(sizeof(T)).data());
  }
  void Get(bool& value) { value = Next<uint8_t>() != 0; }
  void Get(HasFields auto& value) {
    value.WithFields([&](auto&... members) { (Get(members), ...); });
  }
  void Get(std::string& text) { text = Take(Next<uint64_t>()); }
  void Get(Buffer& bytes) { bytes.Append(Take(Next<uint64_t>())); }
  template <class T, size_t N>
  void Get(std::array<T, N>& items) {
    for (T& item : items) Get(item);
  }
  template <class T>
  void Get(std::vector<T>& items) {
    if (++depth_ > kMaxDepth) Malformed();
    for (auto count = Next<uint64_t>(); count > 0; --count) Get(items.emplace_back());
    --depth_;
  }
  template <class K, class V>
  void Get(std::map<K, V>& items) {
    for (auto count = Next<uint64_t>(); count > 0; --count) {
      const auto entry = items.try_emplace(items.end(), Next<K>());
      Get(entry->second);
    }
  }
  template <class T>
  void Get(std::optional<T>& value) {
    if (Next<uint8_t>() != 0) Get(value.emplace());
  }
  template <class... T>
  void Get(std::variant<T...>& value) {
    const size_t wanted = Next<uint8_t>();
    if (wanted >= sizeof...(T)) Malformed();
    // A loop over the alternatives' types, which decodes the one at `wanted`.
    size_t index = 0;
    ((index++ == wanted ? Get(value.template emplace<T>()) : void()), ...);
  }

  template <class T>
  T Next() {
    T value{};
    Get(value);
    return value;
  }

 private:
  static constexpr int kMaxDepth = 1000;

  [[noreturn]] static void Malformed() {
    throw Error(sqlstate::kProtocolViolation, "malformed message between pg_firn and its engine");
  }

  std::string_view Take(size_t count) {
    if (count > rest_.size()) Malformed();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
  int depth_ = 0;
};

Buffer Encode(const auto& value) {
  constexpr size_t kBytesOfSmallValue = 128;
  Buffer bytes;
  bytes.Reserve(kBytesOfSmallValue);
  Encoder(bytes).Put(value);
  return bytes;
}

template <class T>
T Decode(std::string_view bytes) {
  return Decoder(bytes).Next<T>();
}

}  // namespace firn::protocol
