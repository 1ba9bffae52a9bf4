rdmapin_add_test(api LIBRARIES rdmapin_test_support SOURCES
  cpp_header_test.cpp
  errors_test.cpp
  settings_test.cpp)
