add_library(specinf_top STATIC frame.cpp screen.cpp)
target_link_libraries(specinf_top PUBLIC specinf_board specinf_common
  PRIVATE nlohmann_json::nlohmann_json)
