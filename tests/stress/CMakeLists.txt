# Shared with the liveness tests.
add_library(rdmapin_stress_support STATIC buffer.cpp footprint.cpp relay_device.cpp watchdog.cpp)
target_link_libraries(rdmapin_stress_support PUBLIC rdmapin_test_support)
target_precompile_headers(rdmapin_stress_support REUSE_FROM rdmapin_test_main)

add_executable(stress main.cpp workload.cpp)
target_link_libraries(stress PRIVATE rdmapin_stress_support)
target_precompile_headers(stress REUSE_FROM rdmapin_test_main)

rdmapin_add_test(stress GUEST LIBRARIES rdmapin_test_support SOURCES stress_test.cpp)
add_dependencies(stress_test stress)
target_compile_definitions(stress_test PRIVATE STRESS_PROGRAM="$<TARGET_FILE:stress>")
