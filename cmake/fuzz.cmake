# One libFuzzer program for each tests/fuzz/fuzz_*.c. The other C files there are their helpers.
# The same build serves the sanitized tests, so only the parsers pay for traced comparisons.
target_compile_options(lanner_objects PRIVATE
  -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth)
file(GLOB_RECURSE parsers src/import/*.c)
set_property(SOURCE ${parsers} APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)

file(GLOB fuzzers CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
file(GLOB fuzz_helpers CONFIGURE_DEPENDS tests/fuzz/*.c)
list(REMOVE_ITEM fuzz_helpers ${fuzzers})
target_compile_options(command_objects PRIVATE -fsanitize=fuzzer-no-link)

foreach(source IN LISTS fuzzers)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} ${fuzz_helpers})
  target_include_directories(${name} PRIVATE src)
  target_link_libraries(${name} PRIVATE command_objects)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
foreach(function malloc calloc posix_memalign)
  target_link_options(fuzz_failures PRIVATE -Wl,--wrap=${function})
endforeach()
