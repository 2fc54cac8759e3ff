// SPDX-License-Identifier: Apache-2.0
// A short form for fields(), where a member's key is its name:
//
//   BERTH_FIELDS(field.optional, user, env);   is   field.optional("user", user); field.optional("env", env);
//
// To rename a member that is stored or sent, spell its old key out.
#pragma once

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#define BERTH_FIELD(unused, verb, member) verb(BOOST_PP_STRINGIZE(member), member);
#define BERTH_FIELDS(verb, ...) BOOST_PP_SEQ_FOR_EACH(BERTH_FIELD, verb, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))
