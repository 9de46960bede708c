#pragma once

// How a backend and the engine talk: over a Unix socket, in frames. Each frame is a FrameHeader and a payload in the
// encoding of wire.h.

#include <cstdint>

#include "common/version.h"
#include "protocol/wire.h"

namespace firn::protocol {

// Paths are relative to the data directory, where both processes run: an absolute one may be too long for a socket.
// Backups skip names that start with "pgsql_tmp".
inline constexpr char kEngineFolder[] = "pgsql_tmp_firn";
inline constexpr char kEngineSocket[] = "pgsql_tmp_firn/socket";
inline constexpr char kDiskCacheFolder[] = "pgsql_tmp_firn/cache";
inline constexpr char kCountersFile[] = "pgsql_tmp_firn/counters";

// The content of kCountersFile. A backend can read it even when the engine is too stuck to answer a request.
struct EngineCounters {
  int64_t disk_cache_bytes = 0;
  int64_t metadata_cache_bytes = 0;

  bool operator==(const EngineCounters&) const = default;
};

// Raise it with any change to a message.
inline constexpr uint16_t kProtocolVersion = 10;

// A connection carries one request at a time; messages.h says which frames belong to each. An error closes the
// connection, and the backend closes it to cancel a request.
// The engine sends kAccepted before it starts on any request but a DiscardRequest. If the engine dies before that, the
// backend knows that nothing was done, and can send the request to the next engine. For a LookupRequest, which
// changes nothing and must be quick, kAccepted comes together with the reply.
enum class FrameKind : uint32_t { kRequest, kReply, kBatch, kBytes, kEnd, kError, kAccepted, kCall };

// After an upgrade without a restart, the loaded extension may meet a newer engine. Every release must keep this struct
// as it is, so that CheckVersion can report the mismatch.
struct FrameHeader {
  uint16_t version = kProtocolVersion;
  uint16_t release = kRelease;
  FrameKind kind = FrameKind::kEnd;
  uint64_t length = 0;

  void CheckVersion() const {
    if (version == kProtocolVersion && release == kRelease) return;
    throw Error(
        sqlstate::kNotInPrerequisiteState, "pg_firn and firn-engine are of different versions",
        "The server has loaded pg_firn " + ReleaseName() + " (protocol " + std::to_string(kProtocolVersion) +
            "), but the engine is " + ReleaseName(release) + " (protocol " + std::to_string(version) + ").",
        "If you have just installed another version, restart the server. Otherwise install both from one package.");
  }
};

struct Frame {
  FrameKind kind = FrameKind::kEnd;
  Buffer payload;

  template <class T>
  T As() const {
    return Decode<T>(payload.view());
  }
};

// `receive(out, count)` gets exactly that many bytes, or throws.
Frame ReceiveFrame(const auto& receive) {
  FrameHeader header;
  receive(&header, sizeof header);
  header.CheckVersion();
  Frame frame{header.kind};
  receive(frame.payload.Extend(header.length), header.length);
  return frame;
}

// Receives a little more than is asked for, so that a small frame and those behind it take one system call.
class ReceiveBuffer {
 public:
  // `receive_some(out, count)` gets at least one byte, or throws.
  void Read(void* out, size_t count, const auto& receive_some) {
    for (char* next = static_cast<char*>(out); count > 0;) {
      if (rest_.empty() && count < bytes_.size()) rest_ = {bytes_.data(), receive_some(bytes_.data(), bytes_.size())};
      const size_t got = rest_.empty() ? receive_some(next, count) : rest_.copy(next, count);
      rest_.remove_prefix(std::min(got, rest_.size()));
      next += got;
      count -= got;
    }
  }

  void Clear() { rest_ = {}; }

 private:
  std::vector<char> bytes_ = std::vector<char>(2048);
  std::string_view rest_;
};

// A header and `payload`, ready to send.
Buffer EncodeFrame(FrameKind kind, const auto& payload) {
  Buffer bytes;
  bytes.Extend(sizeof(FrameHeader));
  Encoder(bytes).Put(payload);
  const FrameHeader header{.kind = kind, .length = bytes.size() - sizeof(FrameHeader)};
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

}  // namespace firn::protocol
