#include "launcher/devices.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "board/environment.hpp"
#include "common/text.hpp"
#include "launcher/process.hpp"

namespace specinf {
namespace {

/// Without persistence mode, `cuInit` takes about a second for each GPU.
constexpr duration driver_patience = 20s;

template <class... Arguments>
void call_driver(void* driver, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  if (function == nullptr) throw std::runtime_error("the driver has no " + std::string{name});
  constexpr int no_device = 100;
  const int error = function(arguments...);
  if (error == no_device) throw std::runtime_error("the driver shows no GPU");
  if (error != 0) {
    throw std::runtime_error(std::string{name} + " failed with CUDA error " +
                             std::to_string(error));
  }
}

void describe_gpus(std::ostream& lines) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) throw std::runtime_error(dlerror());
  int version = 0;
  call_driver(driver, "cuDriverGetVersion", &version);
  lines << "version " << version << '\n';
  call_driver(driver, "cuInit", 0U);
  int count = 0;
  call_driver(driver, "cuDeviceGetCount", &count);
  if (count == 0) throw std::runtime_error("the driver shows no GPU");
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    std::array<char, 16> uuid{};
    std::array<char, 128> model{};
    call_driver(driver, "cuDeviceGet", &device, ordinal);
    call_driver(driver, "cuDeviceGetUuid_v2", uuid.data(), device);
    call_driver(driver, "cuDeviceGetName", model.data(), int{model.size() - 1}, device);
    lines << device_id::gpu(uuid.data()).name() << ' ' << printable(model.data()) << '\n';
  }
}

std::string ask_driver() {
  unsetenv(variable::role);  // Under another prefix, our library is loaded here too.
  std::ostringstream lines;
  try {
    describe_gpus(lines);
  } catch (const std::exception& error) {
    lines << "fault " << printable(error.what()) << '\n';
  }
  return lines.str();
}

bool has_nvidia_device_node() {
  // Not /dev/nvidiactl, which the driver's library makes even where there is no GPU.
  glob_t nodes{};
  const bool found = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, nullptr, &nodes) == 0;
  globfree(&nodes);
  // WSL has one node for any maker's GPU, and lends the Windows driver's library.
  return found ||
         (access("/dev/dxg", F_OK) == 0 && access("/usr/lib/wsl/lib/libcuda.so.1", F_OK) == 0);
}

}  // namespace

device_kind automatic_device_kind() {
  const char* const visible = std::getenv(visible_gpus_variable);
  const bool hidden = visible != nullptr && (*visible == '\0' || *visible == '-');
  return has_nvidia_device_node() && !hidden ? device_kind::cuda : device_kind::cpu;
}

gpu_survey survey_gpus() {
  gpu_survey found;
  std::istringstream lines{answer_from_child(ask_driver, driver_patience).value_or("")};
  for (std::string key, value; lines >> key && lines.ignore() && std::getline(lines, value);) {
    if (key == "version") found.driver_version = std::stoi(value);
    if (key == "fault") found.fault = value;
    if (const std::optional<device_id> gpu = device_id::named(key)) {
      found.gpus.push_back(*gpu);
      found.models.push_back(value);
    }
  }
  if (found.gpus.empty() && found.fault.empty()) found.fault = "the driver crashed or hung";
  if (!found.fault.empty()) found.gpus.clear();
  return found;
}

std::string names_of(const std::vector<device_id>& devices) {
  std::string names;
  for (const device_id& device : devices) names += (names.empty() ? "" : ", ") + device.name();
  return names;
}

}  // namespace specinf
