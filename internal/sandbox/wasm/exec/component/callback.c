// Go must never see a pointer that is not one: a handle, or the small number
// by which Rust points at an empty array.
#include "api.h"
#include "_cgo_export.h"

static wasmtime_error_t *call(void *handle, wasmtime_context_t *context, const wasmtime_component_func_type_t *type,
	wasmtime_component_val_t *args, size_t nargs, wasmtime_component_val_t *results, size_t nresults) {
	return cordonCall((uintptr_t)handle, context, nargs ? args : NULL, nargs, nresults ? results : NULL);
}

static wasmtime_error_t *drop(void *handle, wasmtime_context_t *context, uint32_t rep) {
	return cordonDrop((uintptr_t)handle, rep);
}

wasmtime_error_t *cordon_add_func(wasmtime_component_linker_instance_t *into, const char *name, size_t size, uintptr_t handle) {
	return wasmtime_component_linker_instance_add_func(into, name, size, call, (void *)handle, NULL);
}

wasmtime_error_t *cordon_add_resource(wasmtime_component_linker_instance_t *into, const char *name, size_t size, uint32_t type, uintptr_t handle) {
	wasmtime_component_resource_type_t *host = wasmtime_component_resource_type_new_host(type);
	wasmtime_error_t *err = wasmtime_component_linker_instance_add_resource(into, name, size, host, drop, (void *)handle, NULL);
	wasmtime_component_resource_type_delete(host);
	return err;
}
