# These stand for users' programs. They still link a sanitizer, which a sanitized librdmapin needs.
add_compile_options(-fno-sanitize=all)
add_compile_definitions(_GNU_SOURCE)
include_directories(${IBVERBS_INCLUDE_DIRS})

add_library(trace_mock_verbs SHARED mock_verbs.c)
set_target_properties(trace_mock_verbs PROPERTIES OUTPUT_NAME ibverbs-mock)
target_link_options(trace_mock_verbs PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/mock_verbs.map)

add_library(trace_acts OBJECT subject.c)
target_compile_options(trace_acts PRIVATE -g)
add_executable(trace_subject)
add_library(trace_plugin MODULE)
add_executable(trace_subject_with_verbs_inside mock_verbs.c)
add_executable(trace_subject_on_verbs)
target_link_libraries(trace_subject PRIVATE trace_acts trace_mock_verbs Threads::Threads)
target_link_libraries(trace_plugin PRIVATE trace_acts trace_mock_verbs Threads::Threads)
target_link_libraries(trace_subject_with_verbs_inside PRIVATE trace_acts Threads::Threads)
target_link_libraries(trace_subject_on_verbs PRIVATE trace_acts PkgConfig::IBVERBS Threads::Threads)
add_executable(trace_loader loader.c)
target_link_libraries(trace_loader PRIVATE ${CMAKE_DL_LIBS})

add_script_tests(trace trace_test.sh)
add_script_tests(trace_files files_test.sh)
