add_library(specinf_board STATIC
  agent_link.cpp device_id.cpp environment.cpp filler_end.cpp
  memory_table.cpp
  sealed_memory.cpp system.cpp
  trainer_end.cpp wire.cpp)
target_link_libraries(specinf_board PUBLIC specinf_core Threads::Threads)
