# Defines the target rdmapin_ucx and RDMAPIN_UCX_VERSION.
include(CheckCXXSourceCompiles)

set(RDMAPIN_UCX_PREFIX "" CACHE PATH "The UCX to benchmark against; empty for the system's")

# Nothing found is cached, so that the prefix can change in one build folder.
if(RDMAPIN_UCX_PREFIX)
  set(ucx_search PATHS "${RDMAPIN_UCX_PREFIX}" PATH_SUFFIXES include lib lib64 NO_DEFAULT_PATH)
endif()
find_path(ucx_include ucs/memory/rcache.h ${ucx_search} NO_CACHE)
find_library(ucs_library ucs ${ucx_search} NO_CACHE)
find_library(ucm_library ucm ${ucx_search} NO_CACHE)
if(NOT ucx_include OR NOT ucs_library OR NOT ucm_library)
  message(FATAL_ERROR "UCX was not found (RDMAPIN_UCX_PREFIX is '${RDMAPIN_UCX_PREFIX}'). "
                      "Install libucx-dev, or give a prefix that holds include/ucs and lib/libucs.so.")
endif()

add_library(rdmapin_ucx INTERFACE IMPORTED)
target_include_directories(rdmapin_ucx INTERFACE "${ucx_include}")
target_link_libraries(rdmapin_ucx INTERFACE "${ucs_library}" "${ucm_library}")

file(READ "${ucx_include}/ucp/api/ucp_version.h" ucx_header)
string(REGEX REPLACE ".*define UCP_API_MAJOR +([0-9]+).*define UCP_API_MINOR +([0-9]+).*" "\\1.\\2"
       RDMAPIN_UCX_VERSION "${ucx_header}")

# The cache's interface changes between releases. Defines `macro` if `expression` compiles.
function(ucx_feature macro expression)
  string(MD5 install "${ucx_include} ${RDMAPIN_UCX_VERSION}")
  set(CMAKE_REQUIRED_INCLUDES "${ucx_include}")
  set(CMAKE_REQUIRED_QUIET ON)
  check_cxx_source_compiles("#include <ucs/memory/rcache.h>
    int main() { return sizeof(${expression}) == 0; }" ${macro}_${install})
  if(${macro}_${install})
    target_compile_definitions(rdmapin_ucx INTERFACE ${macro})
  endif()
endfunction()

ucx_feature(RDMAPIN_UCX_ALIGNS_PER_CALL "ucs_rcache_get(0, 0, 0, 0, 0, 0, 0)")
ucx_feature(RDMAPIN_UCX_HAS_MERGE "ucs_rcache_ops_t::merge")
ucx_feature(RDMAPIN_UCX_HAS_LRU_LOCK_FLAG "UCS_RCACHE_FLAG_NEED_LRU_LOCK")
