add_library(rdmapin_transfer STATIC loopback.cpp transfer.cpp uring_mover.cpp verbs_mover.cpp)
target_include_directories(rdmapin_transfer PUBLIC ${PROJECT_SOURCE_DIR}/tools
                                                   ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(rdmapin_transfer PUBLIC PkgConfig::URING PkgConfig::IBVERBS Threads::Threads)
# Its user links rdmapin or rdmapin_static: naming one here could put two copies of the library in
# a program. These options let the user name them in either order.
target_link_options(rdmapin_transfer INTERFACE LINKER:--undefined=rdmapin_device_ring
                                               LINKER:--undefined=rdmapin_device_pd)
if(RDMAPIN_WITH_FABRIC)
  target_sources(rdmapin_transfer PRIVATE fabric_mover.cpp)
  target_link_libraries(rdmapin_transfer PRIVATE rdmapin_fabric_headers)
  target_compile_definitions(rdmapin_transfer PRIVATE RDMAPIN_HAVE_FABRIC_MOVER)
  target_link_options(rdmapin_transfer INTERFACE LINKER:--undefined=rdmapin_device_fabric)
endif()
