# Not linked with libfabric: the tests watch rdmapin load it.
if(RDMAPIN_WITH_FABRIC)
  rdmapin_add_test(fabric LIBRARIES rdmapin_test_support rdmapin_fabric_headers SOURCES
    modes_test.cpp
    providers_test.cpp)
  rdmapin_add_test(fabric_verbs GUEST LIBRARIES rdmapin_test_support SOURCES
    verbs_provider_test.cpp)
else()
  rdmapin_add_test(fabric LIBRARIES rdmapin_test_support SOURCES absent_test.cpp)
endif()
