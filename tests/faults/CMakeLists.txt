rdmapin_add_test(faults TIMEOUT 180 LIBRARIES rdmapin_test_support ${CMAKE_DL_LIBS} SOURCES
  every_call_test.cpp
  injection.cpp
  recovery_test.cpp)
