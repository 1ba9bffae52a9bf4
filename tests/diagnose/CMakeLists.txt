rdmapin_add_test(engine LIBRARIES rdmapin_support SOURCES engine_test.cpp)
rdmapin_add_test(diagnose GUEST LIBRARIES rdmapin_test_support SOURCES live_test.cpp)
