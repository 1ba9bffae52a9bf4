# Only libfabric's headers are needed: the library itself is loaded when a device asks for it.
pkg_check_modules(FABRIC_HEADERS QUIET libfabric>=1.9)
find_path(RDMAPIN_FABRIC_INCLUDE_DIR rdma/fabric.h HINTS ${FABRIC_HEADERS_INCLUDE_DIRS})
if(RDMAPIN_FABRIC_INCLUDE_DIR)
  set(fabric_found ON)
else()
  set(fabric_found OFF)
endif()
option(RDMAPIN_WITH_FABRIC "Build the libfabric devices" ${fabric_found})
if(RDMAPIN_WITH_FABRIC AND NOT fabric_found)
  message(FATAL_ERROR "RDMAPIN_WITH_FABRIC needs rdma/fabric.h: install libfabric-dev, or set "
                      "RDMAPIN_FABRIC_INCLUDE_DIR")
endif()

add_library(rdmapin_fabric_headers INTERFACE)
if(RDMAPIN_WITH_FABRIC)
  target_include_directories(rdmapin_fabric_headers SYSTEM INTERFACE ${RDMAPIN_FABRIC_INCLUDE_DIR})
endif()
