#pragma once

namespace specinf::cpu {

/// For `train --pin`: confines every thread of a local rank to that rank's share of the cores.
/// A process that has chosen its cores already is left alone.
void pin_local_rank() noexcept;

}  // namespace specinf::cpu
