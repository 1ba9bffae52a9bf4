add_library(rdmapin_test_matrix STATIC matrix.cpp)
target_link_libraries(rdmapin_test_matrix PUBLIC rdmapin_selftest rdmapin_test_support)
target_precompile_headers(rdmapin_test_matrix REUSE_FROM rdmapin_test_main)

rdmapin_add_test(staleness GUEST LIBRARIES rdmapin_test_matrix SOURCES
  matrix_test.cpp
  preload_test.cpp
  replacement_test.cpp)

add_library(locking_preload MODULE locking_preload.c)
target_link_libraries(locking_preload PRIVATE Threads::Threads)
add_dependencies(staleness_test locking_preload)
target_compile_definitions(staleness_test PRIVATE LOCKING_PRELOAD="$<TARGET_FILE:locking_preload>")

# A program of its own, because UCX patches libc's code for the life of the process.
rdmapin_add_test(ucx_hooks GUEST LIBRARIES rdmapin_test_matrix SOURCES ucx_hooks_test.cpp)
find_path(RDMAPIN_UCM_INCLUDE ucm/api/ucm.h)
find_library(RDMAPIN_UCM_LIBRARY ucm)
find_library(RDMAPIN_UCS_LIBRARY ucs)
if(RDMAPIN_UCM_INCLUDE AND RDMAPIN_UCM_LIBRARY AND RDMAPIN_UCS_LIBRARY AND NOT RDMAPIN_SANITIZE)
  target_include_directories(ucx_hooks_test SYSTEM PRIVATE ${RDMAPIN_UCM_INCLUDE})
  target_link_libraries(ucx_hooks_test PRIVATE ${RDMAPIN_UCM_LIBRARY} ${RDMAPIN_UCS_LIBRARY})
  target_compile_definitions(ucx_hooks_test PRIVATE HAVE_UCM)
endif()

if(RDMAPIN_SANITIZE)
  target_compile_definitions(rdmapin_test_matrix PRIVATE SANITIZED)
endif()
