# These two are shared with the liveness tests. The first needs no part of rdmapin.
add_library(rdmapin_stress_tools STATIC buffer.cpp footprint.cpp watchdog.cpp)
target_link_libraries(rdmapin_stress_tools PUBLIC rdmapin_test_main)
target_precompile_headers(rdmapin_stress_tools REUSE_FROM rdmapin_test_main)

add_library(rdmapin_relay_device STATIC relay_device.cpp)
target_link_libraries(rdmapin_relay_device PUBLIC rdmapin_test_support)
target_precompile_headers(rdmapin_relay_device REUSE_FROM rdmapin_test_main)

add_executable(stress main.cpp workload.cpp)
target_link_libraries(stress PRIVATE rdmapin_stress_tools rdmapin_relay_device)
target_precompile_headers(stress REUSE_FROM rdmapin_test_main)

rdmapin_add_test(stress GUEST LIBRARIES rdmapin_test_support SOURCES stress_test.cpp)
add_dependencies(stress_test stress)
target_compile_definitions(stress_test PRIVATE STRESS_PROGRAM="$<TARGET_FILE:stress>")
