# The static libraries in src serve the command and the tests, and are built only when linked.
get_directory_property(src_targets DIRECTORY src BUILDSYSTEM_TARGETS)
foreach(target IN LISTS src_targets)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()
