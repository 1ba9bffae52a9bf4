# Finds the JDK. Sets java_by_default, and java_obstacle to why the binding cannot be built, if so.
set(java_obstacle "")
if(RDMAPIN_SANITIZE)
  set(java_obstacle "a JVM cannot load a sanitized library")
elseif(PROJECT_IS_TOP_LEVEL OR RDMAPIN_BUILD_JAVA)
  find_package(Java 17 QUIET COMPONENTS Development)
  if(Java_FOUND)
    # FindJNI might take another JDK's headers, and before CMake 3.24 it insists on AWT.
    file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
    cmake_path(GET javac PARENT_PATH jdk_bin)
    find_path(RDMAPIN_JNI_INCLUDE_DIR jni.h PATHS ${jdk_bin}/../include NO_DEFAULT_PATH)
  endif()
  if(NOT Java_FOUND OR NOT RDMAPIN_JNI_INCLUDE_DIR)
    set(java_obstacle
        "no JDK 17 or later with jni.h was found: install default-jdk-headless, or set JAVA_HOME")
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT java_obstacle)
  set(java_by_default ON)
else()
  set(java_by_default OFF)
endif()

function(skip_java_tests reason)
  add_test(NAME java.all COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(java.all PROPERTIES LABELS java SKIP_REGULAR_EXPRESSION "skipped: ")
endfunction()
