add_library(specinf_plan STATIC inputs.cpp presentation.cpp)
target_link_libraries(specinf_plan PUBLIC specinf_replay PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(specinf_plan PRIVATE -O1)
