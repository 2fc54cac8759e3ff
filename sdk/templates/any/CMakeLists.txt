cmake_minimum_required(VERSION 3.25)
project(@PACKAGE@ VERSION 0.1.0 LANGUAGES @LANGUAGE@)

find_package(berth REQUIRED)
berth_add_backend(@NAME@ @SOURCE@)
