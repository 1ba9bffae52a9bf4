add_library(java_c_hits MODULE EXCLUDE_FROM_ALL c_hits.cpp)
target_link_libraries(java_c_hits PRIVATE rdmapin rdmapin_jni_headers)

set(jar ${CMAKE_CURRENT_BINARY_DIR}/bench.jar)
add_jar_file(${jar} SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/rdmapin/HitBench.java
             CLASSPATH ${rdmapin_jar} DEPENDS rdmapin_java)
if(RDMAPIN_BUILD_BENCH)
  set(by_default ALL)
endif()
add_custom_target(java_bench_jar ${by_default} DEPENDS ${jar} java_c_hits)

add_custom_target(java-bench USES_TERMINAL VERBATIM
  COMMAND ${Java_JAVA_EXECUTABLE} -cp ${rdmapin_jar}:${jar} rdmapin.HitBench
          $<TARGET_FILE:java_c_hits>)
add_dependencies(java-bench java_bench_jar)
