#include "support/loopback.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "core/error.hpp"

namespace anyfer::testing {

std::string Connection::request() const {
  std::string head;
  for (char c = 0; !head.ends_with("\r\n\r\n"); head += c) {
    if (recv(socket_, &c, 1, 0) != 1) return {};
  }
  return head;
}

bool Connection::send(std::string_view bytes) const {
  return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

LoopbackServer::LoopbackServer(std::function<void(const Connection&)> serve)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  setenv("no_proxy", "127.0.0.1", 1);  // For the clients that the test starts.
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* any = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket_, any, size) != 0 || listen(socket_, 8) != 0 || getsockname(socket_, any, &size) != 0) {
    fail("cannot listen on the loopback interface");
  }
  host_ = text("127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this, serve = std::move(serve)] {
    for (int client = 0; (client = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0; close(client)) {
      serve(Connection(client));
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::string mjpeg_part(const std::string& jpeg) {
  return text("--x\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n{}\r\n", jpeg.size(), jpeg);
}

}  // namespace anyfer::testing
