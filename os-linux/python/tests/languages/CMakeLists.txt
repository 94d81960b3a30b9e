cmake_minimum_required(VERSION 3.20)
project(publisher LANGUAGES CXX)

find_package(transom 0.1 REQUIRED)
add_executable(publisher publisher.cpp)
target_compile_features(publisher PRIVATE cxx_std_17)
target_compile_options(publisher PRIVATE -Wall -Wextra -Werror)
target_link_libraries(publisher PRIVATE transom::transom)
