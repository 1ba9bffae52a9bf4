# A C project that takes rdmapin by FetchContent, and stops if that changes how it is compiled.
cmake_minimum_required(VERSION 3.21)
project(parent LANGUAGES C)

function(describe_flags result)
  foreach(name CMAKE_BUILD_TYPE CMAKE_C_FLAGS CMAKE_C_STANDARD CMAKE_CXX_STANDARD BUILD_SHARED_LIBS
               CMAKE_POSITION_INDEPENDENT_CODE CMAKE_CXX_VISIBILITY_PRESET CMAKE_EXE_LINKER_FLAGS
               CMAKE_INSTALL_PREFIX CMAKE_UNITY_BUILD CPACK_GENERATOR)
    string(APPEND text "${name}=${${name}} ")
  endforeach()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

describe_flags(before)
include(FetchContent)
FetchContent_Declare(rdmapin GIT_REPOSITORY ${RDMAPIN_URL} GIT_TAG main)
FetchContent_MakeAvailable(rdmapin)
describe_flags(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "rdmapin changed\n${before}\ninto\n${after}")
endif()

add_executable(acquire acquire.c)
target_link_libraries(acquire PRIVATE rdmapin::rdmapin)
