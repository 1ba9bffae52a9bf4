# Defines add_ucx_worker.
include(CheckCXXSourceCompiles)

set(RDMAPIN_UCX_PREFIX "" CACHE PATH "A UCX to benchmark against, beside the system's")

# The cache's interface changes between releases. Defines `macro` if `expression` compiles.
function(ucx_feature macro expression)
  string(MD5 install "${ucx_include} ${version}")
  set(CMAKE_REQUIRED_INCLUDES "${ucx_include}")
  set(CMAKE_REQUIRED_QUIET ON)
  check_cxx_source_compiles("#include <ucs/memory/rcache.h>
    int main() { return sizeof(${expression}) == 0; }" ${macro}_${install})
  if(${macro}_${install})
    target_compile_definitions(${worker} PRIVATE ${macro})
  endif()
endfunction()

# Builds the worker of the UCX in `prefix`, or of the system's, and adds its name to ucx_columns.
function(add_ucx_worker prefix)
  # Nothing found is cached, so that the prefix can change in one build folder.
  if(prefix)
    set(search PATHS "${prefix}" PATH_SUFFIXES include lib lib64 NO_DEFAULT_PATH)
  endif()
  find_path(ucx_include ucs/memory/rcache.h ${search} NO_CACHE)
  find_library(ucs_library ucs ${search} NO_CACHE)
  find_library(ucm_library ucm ${search} NO_CACHE)
  if(NOT ucx_include OR NOT ucs_library OR NOT ucm_library)
    if(prefix)
      message(FATAL_ERROR "RDMAPIN_UCX_PREFIX (${prefix}) must hold include/ucs and lib/libucs.so.")
    endif()
    message(FATAL_ERROR "UCX was not found. Install libucx-dev.")
  endif()

  file(READ "${ucx_include}/ucp/api/ucp_version.h" header)
  string(REGEX REPLACE ".*define UCP_API_MAJOR +([0-9]+).*define UCP_API_MINOR +([0-9]+).*"
         "\\1.\\2" version "${header}")
  set(column ucx-${version})
  if(column IN_LIST ucx_columns)
    string(APPEND column -prefix)
  endif()
  set(ucx_columns ${ucx_columns} ${column} PARENT_SCOPE)

  set(worker rdmapin-bench-${column})
  add_executable(${worker} main_peer.cpp contenders/ucx.cpp)
  target_include_directories(${worker} SYSTEM PRIVATE "${ucx_include}")
  target_link_libraries(${worker} PRIVATE bench_core "${ucs_library}" "${ucm_library}")
  # rdmapin's header asks for calls through the GOT, so UCX gets them too.
  target_compile_options(${worker} PRIVATE -fno-plt)
  add_dependencies(rdmapin-bench ${worker})

  ucx_feature(RDMAPIN_UCX_ALIGNS_PER_CALL "ucs_rcache_get(0, 0, 0, 0, 0, 0, 0)")
  ucx_feature(RDMAPIN_UCX_HAS_MERGE "ucs_rcache_ops_t::merge")
  ucx_feature(RDMAPIN_UCX_HAS_LRU_LOCK_FLAG "UCS_RCACHE_FLAG_NEED_LRU_LOCK")
endfunction()
