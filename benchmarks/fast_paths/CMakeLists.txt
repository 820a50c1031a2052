add_executable(launch-cost launch_cost.cpp)
target_link_libraries(launch-cost PRIVATE null_driver benchmark::benchmark_main)

add_executable(operator-cost operator_cost.cpp)
target_link_libraries(operator-cost PRIVATE null_torch benchmark::benchmark ${CMAKE_DL_LIBS})

add_dependencies(tests launch-cost operator-cost)
