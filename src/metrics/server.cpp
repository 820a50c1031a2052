#include "metrics/server.hpp"

#include <fmt/format.h>

#include <list>
#include <memory>

#include "agent/client.hpp"
#include "board/system.hpp"
#include "common/error.hpp"
#include "gateway/message_reader.hpp"
#include "gateway/network.hpp"
#include "metrics/node_metrics.hpp"

namespace specinf::metrics {
namespace {

using gateway::message_reader;

constexpr std::size_t most_connections = 64;
constexpr duration connection_time = 10s;
/// However often it is scraped, the agent is asked no more often than this.
constexpr duration freshness = 200ms;
constexpr duration round_time = 200ms;

class recent_metrics {
 public:
  explicit recent_metrics(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::string& text() {
    if (clock_now() >= good_until_) {
      text_ = node_metrics(fetch_status(folder_));
      good_until_ = clock_now() + freshness;
    }
    return text_;
  }

 private:
  std::filesystem::path folder_;
  std::string text_;
  time_point good_until_{};
};

/// One request and its answer.
class scrape : public gateway::stream::observer {
 public:
  scrape(gateway::stream client, recent_metrics& source)
      : client_(std::move(client)), source_(source) {
    reader_.expect(message_reader::kind::request);
  }

  void start(const std::shared_ptr<scrape>& self) { client_.watch(self); }
  [[nodiscard]] bool over() const { return clock_now() >= deadline_; }

  void on_bytes(std::string_view bytes) override {
    if (answered_) return;
    reader_.feed(bytes);
    const message_reader::part found = reader_.next();
    if (found == message_reader::part::incomplete) return;
    const gateway::message_head& head = reader_.head();
    if (found == message_reader::part::fault) {
      answer("400 Bad Request", reader_.fault().why + "\n");
    } else if (head.target.substr(0, head.target.find('?')) != "/metrics") {
      answer("404 Not Found", "The metrics are at /metrics.\n");
    } else if (head.method != "GET" && head.method != "HEAD") {
      answer("405 Method Not Allowed", "Use GET.\n");
    } else {
      answer_with_metrics();
    }
  }
  void on_flushed() override {}
  void on_ended(gateway::stream::ending /*how*/, const std::string& /*why*/) override {
    deadline_ = {};
  }

 private:
  void answer_with_metrics() {
    try {
      answer("200 OK", source_.text());
    } catch (const std::exception& error) {
      answer("500 Internal Server Error", std::string{error.what()} + "\n");
    }
  }

  void answer(std::string_view status, std::string_view body) {
    client_.send(
        fmt::format("HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                    "X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\n"
                    "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
                    status, body.size(), reader_.head().method == "HEAD" ? "" : body));
    client_.finish_sending();
    answered_ = true;
  }

  gateway::stream client_;
  recent_metrics& source_;
  message_reader reader_;
  time_point deadline_ = clock_now() + connection_time;
  bool answered_ = false;
};

descriptor try_listening(gateway::address where, std::string& fault) {
  try {
    return gateway::listen_on(where);
  } catch (const input_error& error) {
    fault = error.what();
    return {};
  }
}

}  // namespace

void serve(descriptor socket, const std::filesystem::path& runtime_folder,
           const std::function<bool()>& wanted) {
  gateway::event_loop loop;
  recent_metrics source{runtime_folder};
  std::list<std::shared_ptr<scrape>> scrapes;
  const auto forget_ended = [&scrapes] {
    scrapes.remove_if([](const std::shared_ptr<scrape>& each) { return each->over(); });
  };
  const gateway::listener door{
      loop, std::move(socket), [&](gateway::stream client) {
        forget_ended();
        // The oldest goes, so that idle connections cannot keep a scraper out.
        if (scrapes.size() >= most_connections) scrapes.pop_front();
        scrapes.push_back(std::make_shared<scrape>(std::move(client), source));
        scrapes.back()->start(scrapes.back());
      }};
  for (; wanted(); forget_ended()) loop.run_for(round_time);
}

void start_server(const own_claim& served, const gateway::address& where) {
  std::string fault;
  descriptor socket = try_listening(where, fault);
  if (!socket) {
    warn({"--metrics: ", fault.substr(0, fault.find(';')),
          ". Training goes on, and metrics are served once the address is free"});
  }
  const auto body = [&](const claim_test& held) {
    while (!socket && held()) {
      sleep_for(round_time);
      socket = try_listening(where, fault);
    }
    if (socket) serve(std::move(socket), served.runtime_folder, held);
  };
  start_companion("metrics-server", served, body, socket.get());
}

}  // namespace specinf::metrics
