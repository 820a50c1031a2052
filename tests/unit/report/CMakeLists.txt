specinf_unit_test(report_test SOURCES report_test.cpp
  LIBRARIES specinf_report nlohmann_json::nlohmann_json)

# For the browser tests: a page with every part, and hostile text in every place.
add_executable(hostile_page hostile_page.cpp)
target_link_libraries(hostile_page PRIVATE specinf_report)
add_dependencies(tests hostile_page)
