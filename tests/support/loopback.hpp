#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace anyfer::testing {

class Connection {
 public:
  explicit Connection(int socket) : socket_(socket) {}

  /// Up to the next empty line; empty if the client has gone.
  std::string request() const;
  /// Whether the client is still there.
  bool send(std::string_view bytes) const;

 private:
  int socket_;
};

/// A server on a free port of 127.0.0.1, which serves one connection at a time and closes it when `serve` returns.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<void(const Connection&)> serve);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  /// "127.0.0.1:PORT".
  const std::string& host() const { return host_; }

 private:
  int socket_;
  std::string host_;
  std::thread thread_;
};

/// The start of an MJPEG stream over HTTP, and one of its frames.
constexpr std::string_view kMjpegStart =
    "HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=x\r\n\r\n";
std::string mjpeg_part(const std::string& jpeg);

}  // namespace anyfer::testing
