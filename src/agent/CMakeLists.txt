add_library(specinf_agent STATIC
  claims.cpp client.cpp device_state.cpp folder.cpp folder_lock.cpp node.cpp server.cpp
  status_document.cpp steering.cpp
  replica_watch.cpp watch_wire.cpp)
target_link_libraries(specinf_agent
  PUBLIC specinf_board specinf_common
  PRIVATE nlohmann_json::nlohmann_json)
