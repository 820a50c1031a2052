#include "support/player/ptx.hpp"

#include <cctype>

namespace specinf::player {
namespace {

// Only the first block spins, or a large grid would take its time once for every wave. A jump of
// the clock means that another process had the device: compute does not count that as progress,
// while communication, which waits for peers, does.
constexpr std::string_view body_until_jump = R"((.param .u64 nanoseconds)
{
  .reg .pred %p;
  .reg .u32 %block;
  .reg .s64 %left, %before, %now, %passed;
  mov.u32 %block, %ctaid.x;
  setp.ne.u32 %p, %block, 0;
  @%p ret;
  ld.param.u64 %left, [nanoseconds];
  mov.u64 %before, %globaltimer;
SPIN:
  mov.u64 %now, %globaltimer;
  sub.s64 %passed, %now, %before;
  mov.s64 %before, %now;
)";
constexpr std::string_view ignore_jump = "  min.s64 %passed, %passed, 20000;\n";
constexpr std::string_view body_after_jump = R"(  sub.s64 %left, %left, %passed;
  setp.gt.s64 %p, %left, 0;
  @%p bra SPIN;
  ret;
}
)";

}  // namespace

std::string entry_name(const function& named, std::size_t index) {
  std::string name = named.name + "_" + std::to_string(index);
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '_';
  }
  return std::isdigit(name.front()) != 0 ? "_" + name : name;
}

std::string ptx_of(const std::vector<function>& functions) {
  std::string text = ".version 6.3\n.target sm_70\n.address_size 64\n";
  for (std::size_t index = 0; index < functions.size(); ++index) {
    text += "\n.visible .entry " + entry_name(functions[index], index);
    text += body_until_jump;
    if (!functions[index].communicates) text += ignore_jump;
    text += body_after_jump;
  }
  return text;
}

}  // namespace specinf::player
