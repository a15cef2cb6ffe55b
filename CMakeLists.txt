cmake_minimum_required(VERSION 3.20)
file(STRINGS include/lanner.h version_line REGEX "define LANNER_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(lanner VERSION ${version} LANGUAGES C)

option(LANNER_TESTS "Build the C tests (needs cmocka)" OFF)
option(LANNER_WERROR "Treat warnings as errors" OFF)
set(LANNER_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Kernels fuse a multiply and an add only where they say so, which keeps exact results exact.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers
                    -ffp-contract=off -fno-math-errno $<$<BOOL:${LANNER_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
if(LANNER_SANITIZE)
  add_compile_options(-fsanitize=${LANNER_SANITIZE} -fno-sanitize-recover=all -g1)
  add_compile_definitions(LANNER_EXACT_BLOCKS)
  add_link_options(-fsanitize=${LANNER_SANITIZE})
endif()

include(cmake/library.cmake)
if(LANNER_TESTS)
  enable_testing()
  include(cmake/tests.cmake)
endif()
