specinf_unit_test(trace_test SOURCES analysis_test.cpp reader_test.cpp LIBRARIES specinf_trace)
