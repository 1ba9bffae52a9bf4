# CPack runs this on the staged files. Debian keeps manual pages compressed, and with no date.
file(GLOB pages "${CPACK_TEMPORARY_DIRECTORY}/*/usr/share/man/man[0-9]/*.[0-9]")
if(pages)
  execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
endif()
