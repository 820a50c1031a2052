specinf_unit_test(driver_api_test
  SOURCES api_test.cpp capture_test.cpp resolver_test.cpp
  LIBRARIES test_driver ${CMAKE_DL_LIBS})
specinf_unit_test(driver_model_test
  SOURCES engine_test.cpp script_test.cpp
  LIBRARIES test_driver_engine player_script)
