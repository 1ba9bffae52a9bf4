# The manual pages and the bash completion, made from the headers' comments and from --help.
find_program(RDMAPIN_AWK NAMES awk mawk gawk)
if(NOT RDMAPIN_AWK)
  message(FATAL_ERROR "The manual pages need awk: install it, or set RDMAPIN_BUILD_MANUAL=OFF")
endif()

# generate(FOLDER SCRIPTS awk... [INPUTS file...] [DEPENDS file_or_target...] [PROGRAM path])
function(generate folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROGRAM" "SCRIPTS;INPUTS;DEPENDS")
  set(scripts roff.awk ${arg_SCRIPTS})
  list(TRANSFORM scripts PREPEND "-f;" OUTPUT_VARIABLE script_options)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  add_custom_command(OUTPUT ${output}.stamp
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${output}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${output}
    COMMAND ${CMAKE_COMMAND} -E env PROGRAM=${arg_PROGRAM} LC_ALL=C
            ${RDMAPIN_AWK} -v folder=${output} -v version=${PROJECT_VERSION}
            -v template=completion.bash ${script_options} ${arg_INPUTS}
    COMMAND ${CMAKE_COMMAND} -E touch ${output}.stamp
    DEPENDS ${scripts} ${arg_INPUTS} ${arg_DEPENDS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Generating ${folder}" VERBATIM)
  add_custom_target(rdmapin_${folder} ALL DEPENDS ${output}.stamp)
endfunction()

set(main_header ${PROJECT_SOURCE_DIR}/include/rdmapin/rdmapin.h)
file(GLOB other_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/rdmapin/*.h)
list(REMOVE_ITEM other_headers ${main_header})
generate(man3 SCRIPTS headers.awk library.awk INPUTS ${main_header} ${other_headers})
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man3 TYPE MAN COMPONENT development)

# These run the command, which a cross build cannot.
if(TARGET rdmapin_cli AND NOT CMAKE_CROSSCOMPILING)
  generate(man1 SCRIPTS help.awk command.awk
           PROGRAM $<TARGET_FILE:rdmapin_cli> DEPENDS rdmapin_cli)
  generate(completions SCRIPTS help.awk completion.awk
           PROGRAM $<TARGET_FILE:rdmapin_cli> DEPENDS rdmapin_cli completion.bash)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 TYPE MAN COMPONENT tools)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/completions
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion COMPONENT tools)
endif()
