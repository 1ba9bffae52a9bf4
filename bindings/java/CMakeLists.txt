if(NOT RDMAPIN_BUILD_JAVA)
  if(RDMAPIN_BUILD_TESTS AND java_obstacle)
    skip_java_tests("${java_obstacle}")
  elseif(RDMAPIN_BUILD_TESTS)
    skip_java_tests("this build folder has RDMAPIN_BUILD_JAVA off: configure it with that on")
  endif()
  return()
elseif(java_obstacle)
  message(FATAL_ERROR "RDMAPIN_BUILD_JAVA is on, but ${java_obstacle}")
endif()

# A JVM that runs for a second starts sooner without its second compiler.
set(quick_jvm -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData)
list(TRANSFORM quick_jvm PREPEND -J OUTPUT_VARIABLE quick_tool)

# add_jar_file(JAR SOURCES file... [CLASSPATH jar...] [JAR_ARGS arg...] [DEPENDS item...])
# UseJava's add_jar cannot take a built library as a resource on every CMake that we support.
function(add_jar_file jar)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;CLASSPATH;JAR_ARGS;DEPENDS")
  set(classes ${jar}.classes)
  # Never empty, which would mean the working directory.
  string(JOIN : classpath ${classes} ${arg_CLASSPATH})
  add_custom_command(OUTPUT ${jar} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${classes}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${classes}
    COMMAND ${Java_JAVAC_EXECUTABLE} ${quick_tool} --release 17 -Xlint:all -Werror -encoding UTF-8
            -g -proc:none -cp "${classpath}" -d ${classes} ${arg_SOURCES}
    COMMAND ${Java_JAR_EXECUTABLE} ${quick_tool} --create --file ${jar} ${arg_JAR_ARGS}
            -C ${classes} .
    DEPENDS ${arg_SOURCES} ${arg_CLASSPATH} ${arg_DEPENDS})
endfunction()

add_library(rdmapin_jni_headers INTERFACE)
target_include_directories(rdmapin_jni_headers SYSTEM INTERFACE ${RDMAPIN_JNI_INCLUDE_DIR}
                                                                ${RDMAPIN_JNI_INCLUDE_DIR}/linux)

# The same file is installed and goes into the jar; in both places librdmapin lies beside it.
add_library(rdmapin_jni MODULE jni/glue.cpp)
target_link_libraries(rdmapin_jni PRIVATE rdmapin rdmapin_jni_headers)
set_target_properties(rdmapin_jni PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

set(resources ${CMAKE_CURRENT_BINARY_DIR}/resources)
set(native_folder ${resources}/rdmapin/native/linux-${CMAKE_SYSTEM_PROCESSOR})
add_custom_command(OUTPUT ${native_folder}/librdmapin_jni.so VERBATIM
  COMMAND ${CMAKE_COMMAND} -E make_directory ${native_folder}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_SONAME_FILE:rdmapin> $<TARGET_FILE:rdmapin_jni>
          ${native_folder}
  DEPENDS rdmapin rdmapin_jni)

set(manifest ${CMAKE_CURRENT_BINARY_DIR}/manifest.txt)
file(CONFIGURE OUTPUT ${manifest} CONTENT
     "Automatic-Module-Name: rdmapin\nImplementation-Version: ${PROJECT_VERSION}\n")

set(rdmapin_jar ${CMAKE_CURRENT_BINARY_DIR}/rdmapin.jar)
file(GLOB sources CONFIGURE_DEPENDS src/rdmapin/*.java)
add_jar_file(${rdmapin_jar} SOURCES ${sources} JAR_ARGS --manifest ${manifest} -C ${resources} .
             DEPENDS ${manifest} ${native_folder}/librdmapin_jni.so)
add_custom_target(rdmapin_java ALL DEPENDS ${rdmapin_jar})

install(FILES ${rdmapin_jar} DESTINATION ${CMAKE_INSTALL_DATADIR}/java COMPONENT java)
install(TARGETS rdmapin_jni LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT java)

add_subdirectory(bench)
if(RDMAPIN_BUILD_TESTS)
  add_subdirectory(tests)
endif()
