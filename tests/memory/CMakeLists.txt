rdmapin_add_test(arena GUEST LIBRARIES rdmapin_test_support SOURCES
  arena_guest_test.cpp
  arena_test.cpp)
rdmapin_add_test(arena_limits LIBRARIES rdmapin_support SOURCES arena_limits_test.cpp)
