#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "record/recording.hpp"

namespace specinf::record {

/// Builds one claim's recording from `status` documents. An agent counts from its own start, so
/// what earlier agents counted is carried over.
class tally {
 public:
  tally(std::uint64_t job, recording start) : job_(job), kept_(std::move(start)) {}

  void take(const std::string& status_document, double now);
  [[nodiscard]] const recording& kept() const { return kept_; }

 private:
  void add_moment(double now);

  std::uint64_t job_;
  recording kept_;
  std::string agent_;
  std::map<std::string, device_record> carried_;
  std::map<std::string, job_record> before_training_;
  double spacing_ = 1;
};

}  // namespace specinf::record
