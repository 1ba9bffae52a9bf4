rdmapin_add_test(completions GUEST LIBRARIES rdmapin_test_support PkgConfig::IBVERBS SOURCES
  queue_pairs_test.cpp)
