specinf_unit_test(agent_test SOURCES node_test.cpp server_test.cpp LIBRARIES specinf_agent)
