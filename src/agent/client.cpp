#include "agent/client.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <stdexcept>

#include "agent/command_wire.hpp"
#include "board/system.hpp"
#include "common/text.hpp"

namespace specinf {
namespace {

constexpr duration start_timeout = 3s;

/// Nothing if the agent is silent. Throws if it refuses.
template <typename reply, typename request>
std::optional<reply> exchange(int socket, const request& asked, duration timeout, parcel& got) {
  if (!send_message(socket, asked) || !await_readable(socket, timeout) ||
      receive(socket, got) != receipt::message) {
    return std::nullopt;
  }
  if (refusal_message refusal; got.holds(refusal)) {
    throw std::runtime_error(printable(refusal.why.view()));
  }
  reply answer;
  return got.holds(answer) ? std::optional{answer} : std::nullopt;
}

[[noreturn]] void become_agent(const std::filesystem::path& program,
                               const std::filesystem::path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    ::fcntl(std::stoi(entry.path().filename()), F_SETFD, FD_CLOEXEC);
  }
  const int nowhere =
      above_standard_streams(descriptor{::open("/dev/null", O_RDWR | O_CLOEXEC)}).release();
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(nowhere, stream);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::unsetenv("LD_PRELOAD");
  ::unsetenv(variable::role);
  ::setenv(variable::folder, folder.c_str(), 1);
  std::ignore = ::chdir("/");
  ::execl(program.c_str(), "specinf", "agent", nullptr);
  ::execl("/proc/self/exe", "specinf", "agent", nullptr);  // An upgrade has removed the file.
  ::_exit(127);
}

void spawn_agent(const std::filesystem::path& folder) {
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      ::setsid();
      if (::fork() == 0) become_agent(std::filesystem::read_symlink("/proc/self/exe"), folder);
    } catch (const std::exception&) {
      ::_exit(1);
    }
    ::_exit(0);
  }
  while (child > 0 && ::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

std::optional<std::string> fetch_status(const std::filesystem::path& folder) {
  const descriptor socket = connect_to_agent(folder.c_str());
  parcel got;
  struct stat file {};
  if (!socket || !exchange<status_reply_message>(socket.get(), status_request_message{}, 1s, got) ||
      ::fstat(got.files[0].get(), &file) != 0) {
    return std::nullopt;
  }
  std::string document(file.st_size, '\0');
  if (::pread(got.files[0].get(), document.data(), document.size(), 0) != file.st_size) {
    return std::nullopt;
  }
  return document;
}

void ensure_agent(const std::filesystem::path& folder) {
  const time_point deadline = clock_now() + start_timeout;
  time_point next_spawn{};
  while (!fetch_status(folder)) {
    const time_point now = clock_now();
    if (now > deadline) {
      throw std::runtime_error("no agent answers in " + printable(folder.string()) +
                               "; continue or end a stopped 'specinf agent' process, or set "
                               "SPECINF_DIR to another local folder");
    }
    if (now >= next_spawn) {
      spawn_agent(folder);
      next_spawn = now + 300ms;
    }
    sleep_for(5ms);
  }
}

job_link::~job_link() { const descriptor closing{socket_}; }

std::optional<job_answer> job_link::report(const job_report& job) {
  descriptor socket{std::exchange(socket_, -1)};
  if (!socket) socket = connect_to_agent(folder_.c_str());
  job_report_message asked{.job = job.job,
                           .pid = ::getpid(),
                           .started = job.started,
                           .lifted = job.lifted,
                           .command = board_text::from(job.command)};
  asked.devices = asked.devices.from(job.devices);
  asked.unattached = asked.unattached.from(job.unattached);
  parcel got;
  const auto answer = exchange<job_answer_message>(socket.get(), asked, 200ms, got);
  if (!answer) return std::nullopt;
  socket_ = socket.release();
  return job_answer{
      .claimed = answer->claimed != 0,
      .trainer_devices = answer->trainer_devices.all(),
      .all_ranks = answer->ranks_known != 0 ? std::optional{answer->all_ranks != 0} : std::nullopt,
      .attached = answer->attached.all(),
      .ever_attached = answer->ever_attached != 0};
}

}  // namespace specinf
