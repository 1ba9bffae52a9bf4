# The examples that need a transport's own library. The package tests build the others.
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
add_executable(verbs_peers ${PROJECT_SOURCE_DIR}/examples/verbs_peers.c)
target_link_libraries(verbs_peers PRIVATE rdmapin PkgConfig::RDMACM PkgConfig::IBVERBS)

pkg_check_modules(FABRIC QUIET IMPORTED_TARGET libfabric>=1.9)
if(RDMAPIN_WITH_FABRIC AND FABRIC_FOUND)
  add_executable(fabric_peers ${PROJECT_SOURCE_DIR}/examples/fabric_peers.c)
  target_link_libraries(fabric_peers PRIVATE rdmapin PkgConfig::FABRIC)
endif()

foreach(name mpi_registration fixed_heap packet_pools)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/examples/${name}.c)
  target_link_libraries(${name} PRIVATE rdmapin PkgConfig::URING PkgConfig::IBVERBS)
endforeach()

add_script_tests(examples peers_test.sh)
add_script_tests(examples runtimes_test.sh)
