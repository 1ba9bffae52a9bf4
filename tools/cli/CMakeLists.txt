find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(rdmapin_cli
  command.cpp
  doctor.cpp
  doctor_facts.cpp
  doctor_text.cpp
  evidence.cpp
  evidence_file.cpp
  evidence_format.cpp
  explain.cpp
  fleet.cpp
  fleet_input.cpp
  fleet_json.cpp
  main.cpp
  pages.cpp
  plan.cpp
  progress.cpp
  report.cpp
  selftest.cpp
  trace.cpp
  trace/elf.cpp
  trace/files.cpp
  trace/findings.cpp
  trace/launch.cpp
  trace/notes.cpp
  trace/page.cpp
  trace/preload.cpp
  trace/report.cpp
  trace/symbols.cpp
  try.cpp
  verify.cpp)
set_target_properties(rdmapin_cli PROPERTIES OUTPUT_NAME rdmapin
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
target_link_libraries(rdmapin_cli PRIVATE
  rdmapin_selftest rdmapin_transfer rdmapin rdmapin_card_query rdmapin_hosts rdmapin_logs
  rdmapin_traces CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_dependencies(rdmapin_cli rdmapin_preload)
# These hold the heavy headers and no hot code; optimising them triples their compile time.
set_source_files_properties(evidence_format.cpp main.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
# Thousands of reports go through this parser, in a debug build too.
set_source_files_properties(fleet_json.cpp PROPERTIES COMPILE_OPTIONS -O2)
