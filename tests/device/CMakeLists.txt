rdmapin_add_test(device GUEST LIBRARIES rdmapin_test_support SOURCES
  borrowed_test.cpp
  models_test.cpp
  open_test.cpp
  page_budget_test.cpp
  pages_test.cpp
  refusals_test.cpp)
