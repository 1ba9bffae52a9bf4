rdmapin_add_test(pool GUEST LIBRARIES rdmapin_test_support SOURCES
  buffers_test.cpp
  cpp_header_test.cpp
  detach_test.cpp
  threads_test.cpp)
