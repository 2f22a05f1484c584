package component

// #include "api.h"
import "C"

import "sync"

// engine has the settings that wire.Version stands for. Unlike a program's, it
// allows several memories, which the code between composed components needs,
// and SIMD, which Rust and C emit when asked.
var engine = sync.OnceValue(func() *C.wasm_engine_t {
	cfg := C.wasm_config_new()
	C.wasmtime_config_epoch_interruption_set(cfg, true)
	C.wasmtime_config_native_unwind_info_set(cfg, false)

	C.wasmtime_config_wasm_memory64_set(cfg, false)
	C.wasmtime_config_wasm_threads_set(cfg, false)
	C.wasmtime_config_gc_support_set(cfg, false)
	C.wasmtime_config_wasm_gc_set(cfg, false)
	C.wasmtime_config_wasm_function_references_set(cfg, false)
	C.wasmtime_config_wasm_exceptions_set(cfg, false)
	C.wasmtime_config_wasm_tail_call_set(cfg, false)
	C.wasmtime_config_wasm_relaxed_simd_set(cfg, false)
	C.wasmtime_config_concurrency_support_set(cfg, false) // async functions, streams and futures
	return C.wasm_engine_new_with_config(cfg)
})
