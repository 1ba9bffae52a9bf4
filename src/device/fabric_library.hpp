#pragma once

#include <rdma/fabric.h>

#include "base/error.hpp"

namespace rdmapin::core {

// The few calls that libfabric exports. The rest are inline, through its objects' tables.
struct FabricLibrary {
  decltype(&fi_version) version = nullptr;
  decltype(&fi_getinfo) getinfo = nullptr;
  decltype(&fi_dupinfo) dupinfo = nullptr;
  decltype(&fi_freeinfo) freeinfo = nullptr;
  decltype(&fi_fabric) fabric = nullptr;
};

// Loads it on the first call, for the life of the process.
const Result<FabricLibrary>& fabric_library();

}  // namespace rdmapin::core
