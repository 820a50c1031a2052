#include "agent/server.hpp"

#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <system_error>

#include "agent/folder.hpp"
#include "agent/node.hpp"
#include "agent/status_document.hpp"
#include "board/system.hpp"

namespace specinf {
namespace {

constexpr duration linger = 700ms;
/// For a new connection to say what it is.
constexpr duration greeting_timeout = 5s;
constexpr std::size_t most_connections = 2 * node::most_tenants;

class server {
 public:
  explicit server(std::filesystem::path folder)
      : folder_(std::move(folder)), socket_path_(folder_ / socket_name), node_(clock_now()) {}

  void run() {
    time_point needed_at = clock_now();
    time_point next_update{};
    for (;;) {
      const time_point now = clock_now();
      if (now >= next_update || changed_) {
        if (!keep_listening()) return;
        node_.set_claims(live_claims(folder_));
        node_.follow_steering(folder_);
        node_.update(now);
        next_update = now + guard::period;
        changed_ = false;
        if (!node_.empty()) needed_at = now;
        if (now - needed_at > linger) break;
      }
      serve(next_update - now);
    }
    ::unlink(socket_path_.c_str());
  }

 private:
  struct connection {
    descriptor socket;
    time_point deadline;
  };

  static bool is_at(const descriptor& file, const std::filesystem::path& path) {
    struct stat held {};
    struct stat named {};
    return ::fstat(file.get(), &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino && held.st_dev == named.st_dev;
  }

  /// False once the folder is another agent's, or gone.
  bool keep_listening() {
    const std::filesystem::path lock_path = folder_ / "agent.lock";
    if (!lock_) {
      lock_ = descriptor{open_in_folder(lock_path)};
      if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) return false;
    }
    if (!is_at(lock_, lock_path)) return false;
    if (listener_ && ::access(socket_path_.c_str(), F_OK) == 0) return true;
    ::unlink(socket_path_.c_str());
    listener_ = listen_in(folder_.c_str());
    if (!listener_) throw std::system_error(errno, std::generic_category(), "cannot listen");
    share_like_folder(socket_path_);
    return true;
  }

  void serve(duration at_most) {
    std::vector<pollfd> watched;
    watched.reserve(connections_.size() + 1);
    for (const auto& [number, each] : connections_) watched.push_back({number, POLLIN, 0});
    if (accepting_) watched.push_back({listener_.get(), POLLIN, 0});
    accepting_ = true;
    ::poll(watched.data(), watched.size(), static_cast<int>(at_most / 1ms) + 1);

    const time_point now = clock_now();
    for (const pollfd& each : watched) {
      if (each.fd == listener_.get()) {
        if (each.revents != 0) accept(now);
      } else if (each.revents != 0 ? !answer(each.fd, now)
                                   : now > connections_.at(each.fd).deadline) {
        changed_ |= node_.tenants().contains(each.fd);
        node_.remove(each.fd, now);
        connections_.erase(each.fd);
      }
    }
  }

  void accept(time_point now) {
    descriptor socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    accepting_ = socket || errno == EAGAIN;  // Out of descriptors: wait a turn rather than spin.
    if (!socket) return;
    if (connections_.size() >= most_connections) {
      refuse(socket.get(), "the agent has too many connections");
      return;
    }
    const int number = socket.get();
    connections_.emplace(number, connection{std::move(socket), now + greeting_timeout});
  }

  static void refuse(int socket, std::string_view why) {
    (void)send_message(socket, refusal_message{.why = board_text::from(why)});
  }

  /// False if the connection is to end.
  bool answer(int socket, time_point now) {
    const receipt got = receive(socket, parcel_);
    if (got != receipt::message) return got == receipt::nothing;
    if (!parcel_.same_version()) {
      refuse(socket,
             "the running agent is of another specinf version; use one version, or give each its "
             "own SPECINF_DIR");
      return false;
    }
    if (hello_message hello; parcel_.holds(hello)) {
      const auto refusal = node_.attach(socket, hello, std::move(parcel_.files[0]), now);
      if (refusal) refuse(socket, *refusal);
      connections_.at(socket).deadline = never;
      changed_ = true;
      return !refusal;
    }
    if (job_report_message job; parcel_.holds(job)) {
      connections_.at(socket).deadline = never;
      changed_ |= job.lifted != 0;
      return send_message(socket, node_.report(socket, job, now));
    }
    status_request_message request;
    return parcel_.holds(request) && send_status(socket, now);
  }

  bool send_status(int socket, time_point now) {
    // `train` asks right after it has claimed, so its claim holds before its command starts.
    node_.set_claims(live_claims(folder_));
    node_.follow_steering(folder_);
    node_.update(now);
    const std::string document = status_document(node_, now);
    const descriptor file{::memfd_create("specinf-status", MFD_CLOEXEC)};
    const int number = file.get();
    return ::write(number, document.data(), document.size()) ==
               static_cast<ssize_t>(document.size()) &&
           send_message(socket, status_reply_message{}, {&number, 1});
  }

  std::filesystem::path folder_, socket_path_;
  descriptor lock_, listener_;
  std::map<int, connection> connections_;
  node node_;
  parcel parcel_;
  bool changed_ = false;
  bool accepting_ = true;
};

}  // namespace

void run_agent(const std::filesystem::path& folder) {
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  server{folder}.run();
}

}  // namespace specinf
