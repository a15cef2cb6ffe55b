# Defines lanner::lanner and lanner::static, and with OpenVX, lanner::openvx and lanner::vx_nn.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/lanner-targets.cmake)
