file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(specinf_launcher STATIC ${sources})
target_link_libraries(specinf_launcher PUBLIC
  specinf_agent specinf_board specinf_common ${CMAKE_DL_LIBS})
