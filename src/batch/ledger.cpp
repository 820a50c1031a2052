#include "batch/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "common/text.hpp"

namespace specinf::batch {

ledger::ledger(const std::filesystem::path& requests, const std::filesystem::path& folder,
               const shard& own, bool retry_failed)
    : input_(requests) {
  inventory work = input_.survey(own);
  folder_.emplace(folder, own);
  counts_.total = work.items.size() + work.bad_line_records.size();
  pass_over_results(work);
  pass_over_failures(work, retry_failed);
  for (std::string& record : work.bad_line_records) {
    folder_->append(record_kind::errors, std::move(record));
  }
  if (const std::size_t bad = work.bad_line_records.size(); bad > 0) {
    counts_.failed += bad;
    say(fmt::format("{} has {} bad {}, listed in {}; {}", input_.name(), bad,
                    bad == 1 ? "line" : "lines",
                    printable(folder_->file_of(record_kind::errors).string()), work.first_flaw));
  }
  for (const auto& [id, each] : work.items) waiting_.push_back(each);
  std::ranges::sort(waiting_, {}, &item::line);
}

void ledger::pass_over_results(inventory& work) {
  std::uint64_t strangers = 0;
  folder_->review(record_kind::output, [&](const stored_record& record) {
    const auto found = work.items.find(record.custom_id.value_or(""));
    if (found == work.items.end()) {
      ++strangers;
    } else if (record.id == record_id(found->second.fingerprint)) {
      ++counts_.done;
      work.items.erase(found);
    } else {
      throw input_error(fmt::format(
          "line {} of {} has changed since '{}' got its result; give it a new \"custom_id\", "
          "delete that result's line, or use another --out",
          found->second.line, input_.name(), printable(found->first)));
    }
    return true;
  });
  if (strangers > 0) {
    say(fmt::format("keeping earlier results that match no request in {}: {}", input_.name(),
                    strangers));
  }
}

void ledger::pass_over_failures(inventory& work, bool retry_failed) {
  folder_->review(record_kind::errors, [&](const stored_record& record) {
    if (record.of_bad_line()) return false;  // They are listed anew, as the input is now.
    const auto found = work.items.find(*record.custom_id);
    if (found == work.items.end()) return true;
    if (retry_failed || record.id != record_id(found->second.fingerprint)) return false;
    ++counts_.failed;
    work.items.erase(found);
    return true;
  });
}

item ledger::take() {
  const item taken = waiting_.front();
  waiting_.pop_front();
  return taken;
}

void ledger::settle(const request_line& request, const gateway::response& answer) {
  folder_->append(answer.good() ? record_kind::output : record_kind::errors,
                  answer_record(request, answer));
  ++(answer.good() ? counts_.done : counts_.failed);
}

void ledger::settle(const request_line& request, const item& taken, const fault& why) {
  folder_->append(record_kind::errors, failure_record(request, taken.line, why));
  ++counts_.failed;
}

}  // namespace specinf::batch
