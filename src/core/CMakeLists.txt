add_library(specinf_core STATIC
  barrier.cpp deadline.cpp guard.cpp kernel_costs.cpp monitor.cpp overrun_account.cpp
  predictor.cpp sites.cpp
  stream_log.cpp tgs.cpp tokens.cpp transfer_probe.cpp window_keeper.cpp)
