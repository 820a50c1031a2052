file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(specinf_agent STATIC ${sources})
target_link_libraries(specinf_agent
  PUBLIC specinf_board specinf_common
  PRIVATE nlohmann_json::nlohmann_json)
