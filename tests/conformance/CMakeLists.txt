rdmapin_add_test(conformance GUEST LIBRARIES rdmapin_test_support SOURCES
  keys_test.cpp
  kinds.cpp
  refusals_test.cpp)
