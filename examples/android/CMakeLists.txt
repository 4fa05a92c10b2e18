cmake_minimum_required(VERSION 3.22)
project(detector CXX)

find_package(ncnn REQUIRED CONFIG PATHS "${CMAKE_SOURCE_DIR}/ncnn/${ANDROID_ABI}" NO_CMAKE_FIND_ROOT_PATH)

add_library(detector SHARED detector.cpp)
target_link_libraries(detector PRIVATE ncnn)
