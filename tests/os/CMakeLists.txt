rdmapin_add_test(os GUEST LIBRARIES rdmapin_support SOURCES
  mappings_test.cpp
  memlock_test.cpp)
