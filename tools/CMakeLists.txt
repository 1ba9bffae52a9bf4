add_subdirectory(transfer)
