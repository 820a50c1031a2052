set(null_folder ${PROJECT_BINARY_DIR}/testing/null-device)
add_library(null_driver SHARED driver.cpp)
target_link_options(null_driver PRIVATE -Wl,-Bsymbolic)
set_target_properties(null_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${null_folder})
target_include_directories(null_driver SYSTEM INTERFACE ${SPECINF_CUDA_INCLUDE})

add_executable(quiet-launches quiet_launches.cpp)
target_link_libraries(quiet-launches PRIVATE null_driver Threads::Threads)
add_dependencies(tests quiet-launches)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_library(null_torch SHARED torch.cpp)
  set_target_properties(null_torch PROPERTIES
    OUTPUT_NAME torch_cpu LIBRARY_OUTPUT_DIRECTORY ${null_folder}/torch)
  add_subdirectory(${PROJECT_SOURCE_DIR}/benchmarks/fast_paths fast_paths)
endif()
