rdmapin_add_test(conformance GUEST LIBRARIES rdmapin_test_support SOURCES
  keys_test.cpp
  kinds.cpp
  refusals_test.cpp)
if(RDMAPIN_WITH_FABRIC)
  target_link_libraries(conformance_test PRIVATE rdmapin_fabric_headers)
  # On the one file, to leave the shared precompiled header valid for the rest.
  set_source_files_properties(kinds.cpp PROPERTIES COMPILE_DEFINITIONS RDMAPIN_TEST_FABRIC)
endif()
