add_library(specinf_metrics STATIC exposition.cpp gpu_sensors.cpp node_metrics.cpp server.cpp)
target_link_libraries(specinf_metrics
  PUBLIC specinf_gateway
  PRIVATE specinf_agent nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
