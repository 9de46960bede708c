#pragma once

// What one client may cost. docs/rest-catalog.md states these.

#include <chrono>
#include <cstddef>

namespace firn::rest_server {

inline constexpr size_t kMostConnections = 256;
inline constexpr size_t kMostRequestsOfRole = 64;
inline constexpr size_t kMostRequestsOfStrangers = 128;  // With a secret that has not been seen to work yet.

inline constexpr size_t kMostHeaderBytes = 16 << 10;
inline constexpr size_t kMostFormBytes = 8 << 10;
inline constexpr size_t kMostBodyBytes = 8 << 20;
inline constexpr size_t kMostJsonDepth = 128;
inline constexpr size_t kMostJsonValues = 500'000;

// Each is for the whole step, however slowly the bytes come.
inline constexpr std::chrono::seconds kTimeForFirstHeader(10);  // With the TLS handshake.
inline constexpr std::chrono::seconds kTimeForNextHeader(60);
inline constexpr std::chrono::seconds kTimeForBody(30);  // Of a request, or of a response.
inline constexpr std::chrono::seconds kTimeForWorker(10);

// Below the 5 seconds for which DROP DATABASE waits for other connections to end.
inline constexpr std::chrono::seconds kWorkerIdleTime(3);

}  // namespace firn::rest_server
