// Preloaded, it makes specinf's library or agent in that process one of another version, as others
// see it: each message that it sends has another version number, and so has each that it receives.

#include <dlfcn.h>
#include <sys/socket.h>

namespace {

void change_version(const msghdr* message) {
  *static_cast<unsigned char*>(message->msg_iov[0].iov_base) ^= 0x40U;
}

template <typename function>
function* next(const char* name) {
  return reinterpret_cast<function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  change_version(message);
  const ssize_t sent = next<decltype(sendmsg)>("sendmsg")(socket, message, flags);
  change_version(message);
  return sent;
}

extern "C" ssize_t recvmsg(int socket, msghdr* message, int flags) {
  const ssize_t received = next<decltype(recvmsg)>("recvmsg")(socket, message, flags);
  if (received > 0) change_version(message);
  return received;
}

#pragma GCC visibility pop
