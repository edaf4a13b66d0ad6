/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The macros with which calls.c defines a DAT function from a list of its parameters.
 *
 * A parameter is a triple: its type, its name, and an expression for the value that the child gets.
 * The first parameter is always the handle that decides where the call goes, and is not listed.
 */
#ifndef TEST_CONFORMANCE_FORWARD_H
#define TEST_CONFORMANCE_FORWARD_H

#include "call.h"

#include <dlfcn.h>
#include <stdarg.h>

#define VALUE(type, name) (type, name, name)
#define HANDLE(name) (DAT_HANDLE, name, unwrap_handle(name))
#define ADDRESS(name) (DAT_IA_ADDRESS_PTR, name, pass_address(call, name))
#define BYTES(name, size) (DAT_PVOID, name, pass_memory(call, name, 1, size, NULL))
/* What these point to is copied to the child, and copied back if the call changes it. */
#define RESULTS(type, name, count, export)                                                         \
	(type *, name, pass_memory(call, name, sizeof(type), count, export))
#define RESULT(type, name, export) RESULTS(type, name, 1, export)
#define ARRAY(type, name, count) RESULTS(type, name, count, NULL)
#define POINTER(type, name) ARRAY(type, name, 1)
#define NEW_HANDLE(name) RESULT(DAT_HANDLE, name, export_handle)

/* EACH(macro, triples...) applies the macro to each of up to 11 triples. */
#define EACH_0(m)
#define EACH_1(m, p) m p
#define EACH_2(m, p, ...) m p EACH_1(m, __VA_ARGS__)
#define EACH_3(m, p, ...) m p EACH_2(m, __VA_ARGS__)
#define EACH_4(m, p, ...) m p EACH_3(m, __VA_ARGS__)
#define EACH_5(m, p, ...) m p EACH_4(m, __VA_ARGS__)
#define EACH_6(m, p, ...) m p EACH_5(m, __VA_ARGS__)
#define EACH_7(m, p, ...) m p EACH_6(m, __VA_ARGS__)
#define EACH_8(m, p, ...) m p EACH_7(m, __VA_ARGS__)
#define EACH_9(m, p, ...) m p EACH_8(m, __VA_ARGS__)
#define EACH_10(m, p, ...) m p EACH_9(m, __VA_ARGS__)
#define EACH_11(m, p, ...) m p EACH_10(m, __VA_ARGS__)
#define PICK_EACH(_0, _1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, n, ...) EACH_##n
#define EACH(...) PICK_EACH(__VA_ARGS__, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(__VA_ARGS__)

#define AS_PARAMETER(type, name, passed) , type name
#define AS_ARGUMENT(type, name, passed) , name
#define AS_MEMBER(type, name, passed) type name;
#define FROM_MEMBER(type, name, passed) , arguments->name
#define TO_MEMBER(type, name, passed) arguments->name = passed;
#define FROM_VA_LIST(type, name, passed) type name = va_arg(list, type);

/* Defines real_NAME, which points to the function of libdat2 that this program hides. */
#define FIND_REAL(name)                                                                            \
	static __typeof__(name) *real_##name;                                                      \
	__attribute__((constructor)) static void find_##name(void)                                 \
	{                                                                                          \
		real_##name = dlsym(RTLD_NEXT, #name);                                             \
	}

/* Defines the child's half of a call. */
#define DEFINE_SERVER(name, real, ...)                                                             \
	struct name##_arguments {                                                                  \
		DAT_HANDLE handle;                                                                 \
		EACH(AS_MEMBER, ##__VA_ARGS__)                                                     \
	};                                                                                         \
	static DAT_RETURN serve_##name(void *memory)                                               \
	{                                                                                          \
		const struct name##_arguments *arguments = memory;                                 \
		return real(arguments->handle EACH(FROM_MEMBER, ##__VA_ARGS__));                   \
	}

/* The statements of the test's half. */
#define CLIENT_BODY(name, real, ...)                                                               \
	if (!is_remote(handle))                                                                    \
		return real(handle EACH(AS_ARGUMENT, ##__VA_ARGS__));                              \
	struct call *call = call_begin();                                                          \
	struct name##_arguments *arguments = (void *)call->arguments;                              \
	arguments->handle = unwrap_handle(handle);                                                 \
	EACH(TO_MEMBER, ##__VA_ARGS__)                                                             \
	return call_finish(call, serve_##name)

#define FORWARD(name, ...)                                                                         \
	FIND_REAL(name)                                                                            \
	DEFINE_SERVER(name, real_##name, ##__VA_ARGS__)                                            \
	DAT_RETURN name(DAT_HANDLE handle EACH(AS_PARAMETER, ##__VA_ARGS__))                       \
	{                                                                                          \
		CLIENT_BODY(name, real_##name, ##__VA_ARGS__);                                     \
	}

/* The same for one operation of dat_extension_op(). */
#define FORWARD_EXTENSION(name, ...)                                                               \
	DEFINE_SERVER(name, real_dat_extension_op, VALUE(DAT_EXTENDED_OP, op), __VA_ARGS__)        \
	static DAT_RETURN name(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list list)                \
	{                                                                                          \
		EACH(FROM_VA_LIST, __VA_ARGS__)                                                    \
		CLIENT_BODY(name, real_dat_extension_op, VALUE(DAT_EXTENDED_OP, op), __VA_ARGS__); \
	}

#endif
