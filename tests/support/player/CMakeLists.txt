add_library(player_script STATIC ptx.cpp script.cpp)
target_link_libraries(player_script PUBLIC specinf_trace)

add_executable(specinf-player main.cpp performance.cpp)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(specinf-player PRIVATE
  player_script test_driver CLI11::CLI11 nlohmann_json::nlohmann_json)
# It takes whichever libcuda.so.1 the loader finds, so that the same file runs on a GPU.
set_target_properties(specinf-player PROPERTIES SKIP_BUILD_RPATH ON)
specinf_self_contained(specinf-player)
add_dependencies(tests specinf-player)
