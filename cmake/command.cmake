# The lanner command. It holds the library, so it runs from wherever it is copied.
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(exif_library exif REQUIRED)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(lanner_command ${command_sources})
set_target_properties(lanner_command PROPERTIES OUTPUT_NAME lanner)
target_include_directories(lanner_command PRIVATE cli)
target_link_libraries(lanner_command PRIVATE
  lanner_static JPEG::JPEG PNG::PNG ${exif_library} Threads::Threads m)
