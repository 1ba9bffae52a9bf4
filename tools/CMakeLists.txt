add_subdirectory(transfer)
add_subdirectory(selftest)
add_subdirectory(preload)
add_subdirectory(cli)
