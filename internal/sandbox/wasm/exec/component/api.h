#pragma once

#include "types.h"
#include "functions.h"

// These define an import that calls back into Go with a cgo.Handle.
wasmtime_error_t *cordon_add_func(wasmtime_component_linker_instance_t *, const char *name, size_t, uintptr_t handle);
wasmtime_error_t *cordon_add_resource(wasmtime_component_linker_instance_t *, const char *name, size_t, uint32_t type, uintptr_t handle);
