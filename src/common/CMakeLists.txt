add_library(specinf_common STATIC text.cpp units.cpp)
target_link_libraries(specinf_common PUBLIC fmt::fmt-header-only)
