# The examples that need a transport's own library. The package tests build the others.
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
add_executable(verbs_peers ${PROJECT_SOURCE_DIR}/examples/verbs_peers.c)
target_link_libraries(verbs_peers PRIVATE rdmapin PkgConfig::RDMACM PkgConfig::IBVERBS)

add_script_tests(examples peers_test.sh)
