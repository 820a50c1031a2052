add_library(specinf_record STATIC recorder.cpp recording.cpp summary.cpp summary_page.cpp tally.cpp)
target_link_libraries(specinf_record
  PUBLIC specinf_launcher specinf_report
  PRIVATE specinf_agent nlohmann_json::nlohmann_json)
