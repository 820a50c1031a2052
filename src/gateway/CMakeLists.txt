file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(specinf_gateway STATIC ${sources})
target_include_directories(specinf_gateway SYSTEM PRIVATE
  ${SPECINF_BOOST_INCLUDE} ${SPECINF_RAPIDJSON_INCLUDE})
target_link_libraries(specinf_gateway PUBLIC specinf_launcher Threads::Threads)
