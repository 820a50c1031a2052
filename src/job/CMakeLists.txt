add_library(specinf_job STATIC job_file.cpp job_runner.cpp likely_word.cpp)
target_include_directories(specinf_job SYSTEM PRIVATE ${SPECINF_TOML_INCLUDE})
target_link_libraries(specinf_job PUBLIC specinf_launcher)
set_source_files_properties(job_file.cpp PROPERTIES COMPILE_OPTIONS -O1)
