add_library(specinf_replay STATIC
  clairvoyant_gate.cpp
  core_gate.cpp
  device.cpp
  filler_script.cpp
  front_door.cpp
  json.cpp
  model.cpp
  online.cpp
  online_page.cpp
  online_request.cpp
  operations.cpp
  page.cpp
  phases.cpp
  rank.cpp
  reactive_gate.cpp
  run.cpp
  study.cpp
  synthetic.cpp
  timeline.cpp
  training_script.cpp
  tuning.cpp
  watched_trainer.cpp
)
target_link_libraries(specinf_replay
  PUBLIC specinf_core specinf_trace specinf_report
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(json.cpp online_page.cpp page.cpp synthetic.cpp PROPERTIES COMPILE_OPTIONS -O1)
