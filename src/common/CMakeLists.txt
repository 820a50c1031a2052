add_library(specinf_common STATIC files.cpp text.cpp units.cpp)
target_link_libraries(specinf_common PUBLIC fmt::fmt-header-only)
