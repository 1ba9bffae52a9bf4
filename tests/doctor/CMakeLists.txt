rdmapin_add_test(doctor GUEST LIBRARIES rdmapin_card_query PkgConfig::IBVERBS SOURCES
  guest_test.cpp
  trees_test.cpp)
