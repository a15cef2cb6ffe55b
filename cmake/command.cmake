# The lanner command. It holds the library, so it runs from wherever it is copied.
if(SKBUILD)
  # A wheel may not rely on the picture libraries of the machine that it is installed on.
  list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES .a)
endif()
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(exif_library exif REQUIRED)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER command_sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(command_objects OBJECT ${command_sources})
target_include_directories(command_objects PUBLIC cli)
target_link_libraries(command_objects PUBLIC
  lanner_static JPEG::JPEG PNG::PNG ${exif_library} Threads::Threads m)

add_executable(lanner_command cli/main.c)
set_target_properties(lanner_command PROPERTIES OUTPUT_NAME lanner)
target_link_libraries(lanner_command PRIVATE command_objects)
