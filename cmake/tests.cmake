# One cmocka program for each tests/c/test_*.c. The other files there are their shared helpers.
find_library(cmocka_library cmocka REQUIRED)

file(GLOB helpers CONFIGURE_DEPENDS tests/c/*.c)
set(programs ${helpers})
list(FILTER programs INCLUDE REGEX "/test_[^/]*$")
list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")

add_library(test_helpers STATIC ${helpers})
target_include_directories(test_helpers PUBLIC src)
target_link_libraries(test_helpers PUBLIC lanner_static ${cmocka_library})

foreach(source IN LISTS programs)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_helpers)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

target_compile_definitions(test_helpers PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# This test stands between the library and these functions, to make them fail.
foreach(function malloc calloc realloc posix_memalign free mmap munmap pthread_create)
  target_link_options(test_failures PRIVATE -Wl,--wrap=${function})
endforeach()

if(LANNER_OPENVX)
  add_executable(test_openvx tests/openvx/test_openvx.c)
  target_link_libraries(test_openvx PRIVATE openvx vx_nn ${cmocka_library})
  add_test(NAME test_openvx COMMAND test_openvx)
endif()
