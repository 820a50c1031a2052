add_library(specinf_launcher STATIC
  agent_contact.cpp attach_watch.cpp checkup.cpp descriptors.cpp devices.cpp filler_process.cpp
  installation.cpp offline.cpp placement.cpp priority.cpp process.cpp process_tree.cpp signals.cpp
  supervisor.cpp tenant_environment.cpp train.cpp)
target_link_libraries(specinf_launcher PUBLIC
  specinf_agent specinf_board specinf_common ${CMAKE_DL_LIBS})
