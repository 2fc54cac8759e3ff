# SPDX-License-Identifier: Apache-2.0
cmake_minimum_required(VERSION 3.25)
project(@PACKAGE@ VERSION 0.1.0 LANGUAGES @LANGUAGE@)

find_package(berth REQUIRED)
# ABI is the oldest that a host may have. The compiler says when to raise it.
berth_add_backend(@NAME@ ABI 1.0 @SOURCE@)
