rdmapin_add_test(odp GUEST LIBRARIES rdmapin_test_support SOURCES device_test.cpp)
# A program of its own, because the mock replaces libibverbs' functions.
rdmapin_add_test(odp_mock LIBRARIES rdmapin_test_support SOURCES mock_card.cpp mock_test.cpp)
