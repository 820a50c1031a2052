add_library(cuda_neighbour MODULE neighbour.cpp)
target_link_libraries(cuda_neighbour PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tests cuda_neighbour)
