rdmapin_add_test(logs SOURCES logs_test.cpp LIBRARIES rdmapin_logs)
target_compile_definitions(logs_test PRIVATE LOGS="${CMAKE_CURRENT_SOURCE_DIR}/logs.txt")
