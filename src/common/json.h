#pragma once

// Include nlohmann's JSON library through this header only. By itself the library casts any number to the integer type
// that is asked for: field id 4294967297 would become field 1, and 1e30 would be undefined behaviour. The serializer
// below throws std::range_error instead.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

template <class T>
  requires std::same_as<T, int32_t> || std::same_as<T, int64_t> || std::same_as<T, size_t>
struct nlohmann::adl_serializer<T> {
  static void to_json(auto& json, T number) { nlohmann::to_json(json, number); }

  static void from_json(const auto& json, T& number) {
    int64_t whole = 0;
    bool fits = true;
    if (json.is_number_float()) {
      const double real = json.template get<double>();
      fits = real == std::trunc(real) && std::abs(real) <= 0x1p53;  // Beyond that, it may have been rounded.
      if (fits) whole = static_cast<int64_t>(real);
    } else {
      nlohmann::from_json(json, whole);  // A long that was printed as unsigned keeps its bits.
      fits = whole >= 0 || !json.is_number_unsigned() || std::same_as<T, int64_t>;
    }
    if (!fits || !std::in_range<T>(whole)) throw std::range_error("the number " + json.dump() + " is out of range");
    number = static_cast<T>(whole);
  }
};
