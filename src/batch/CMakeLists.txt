file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(specinf_batch STATIC ${sources})
target_include_directories(specinf_batch SYSTEM PRIVATE ${SPECINF_RAPIDJSON_INCLUDE})
target_link_libraries(specinf_batch PUBLIC specinf_gateway)
