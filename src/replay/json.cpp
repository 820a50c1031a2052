#include <nlohmann/json.hpp>

#include <algorithm>

#include "replay/presentation.hpp"
#include "replay/synthetic.hpp"

namespace specinf::replay {
namespace {

using json = nlohmann::ordered_json;

json tokens_json(const token_settings& tokens) {
  return {{"period_us", nanos{tokens.period} / 1us},
          {"alpha", tokens.alpha},
          {"beta", tokens.beta},
          {"gamma", tokens.gamma},
          {"seed", tokens.seed},
          {"low_limit", tokens.low_limit},
          {"high_limit", tokens.high_limit}};
}

json result_json(const outcome& result) {
  json entry{{"policy", name_of(result.rule.which)},
             {"slowdown", result.slowdown},
             {"bubble_share", result.bubble_share},
             {"offline_share", result.offline_share},
             {"steps", result.steps},
             {"measured_s", result.elapsed / 1s},
             {"warm_up_s", result.warm_up / 1s},
             {"warm_up_slowdown", result.warm_up_slowdown}};
  switch (result.rule.which) {
    case strategy::predictive:
      entry["charged_share"] = result.charged_share;
      entry["seen_bubble_share"] = result.seen_bubble_share;
      entry["markers_per_step"] = result.markers_per_step;
      entry["polls_per_s"] = result.polls_per_second;
      break;
    case strategy::clairvoyant:
      entry["price"] = result.rule.low_price;
      entry["shortest_bubble_us"] = nanos{result.rule.shortest_bubble} / 1us;
      break;
    case strategy::reactive:
      entry["hold_off_us"] = nanos{result.rule.hold_off} / 1us;
      break;
    case strategy::tokens:
      entry["constants"] = tokens_json(result.rule.tokens);
      break;
    case strategy::tgs:
      entry["warmed_up"] = result.warmed_up;
      break;
    default:
      break;
  }
  return entry;
}

json results_json(const std::vector<outcome>& results) {
  json list = json::array();
  for (const outcome& each : results) list.push_back(result_json(each));
  return list;
}

}  // namespace

std::string json_of(const study& done) {
  const scenario& job = done.job;
  const model& constants = job.constants;
  json document{
      {"version", 1},
      {"method", "replay"},
      {"train", done.training_sources},
      {"offline", job.filler ? json(done.filler_source) : json()},
      {"synthetic",
       is_synthetic(done.training_sources.front()) || is_synthetic(done.filler_source)},
      {"ranks", job.ranks},
      {"instances", job.instances},
      {"max_slowdown", job.max_slowdown},
      {"step_ms", job.training.front().mean_step / 1ms},
      {"unexplained_wait_share", job.training.front().unexplained_share},
      {"seed", constants.seed},
      {"model",
       {{"sharing", sharing_names[static_cast<std::size_t>(constants.mode)]},
        {"delay", delay_names[static_cast<std::size_t>(constants.delay)]},
        {"slice_us", nanos{constants.slice} / 1us},
        {"switch_cost_us", nanos{constants.switch_cost} / 1us},
        {"interference", constants.interference},
        {"transfer_share", constants.transfer_share},
        {"wake_up_us", nanos{constants.wake_up} / 1us},
        {"jitter", constants.jitter},
        {"step_noise", constants.step_noise},
        {"drift", constants.drift},
        {"hidden_cost", constants.hidden_cost},
        {"bubbles_halve_at",
         constants.bubbles_halve_at ? json(*constants.bubbles_halve_at) : json()}}},
      {"results", results_json(done.results)},
      {"tokens_frontier", results_json(done.tokens_frontier)},
      {"notes", notes_on(done)},
  };
  return document.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace specinf::replay
