# The extension module. In the build folder, python/lanner is the whole package, ready to import.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python module needs the headers of Python 3.11 or later")
  endif()
  return()
endif()

file(GLOB native_sources CONFIGURE_DEPENDS python/native/*.c)
add_library(lanner_python MODULE ${native_sources})
target_link_libraries(lanner_python PRIVATE lanner_static Python::Module)
set_source_files_properties(python/native/pixels.c PROPERTIES COMPILE_OPTIONS -O3) # vectorise
set(package ${PROJECT_BINARY_DIR}/python/lanner)
set_target_properties(lanner_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT APPLE)
  target_link_options(lanner_python PRIVATE -Wl,--exclude-libs,ALL)
endif()

if(SKBUILD)
  install(TARGETS lanner_python LIBRARY DESTINATION lanner COMPONENT python)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/lanner python/lanner/*)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/lanner/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
