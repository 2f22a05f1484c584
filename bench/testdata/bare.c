// Wasmtime with nothing around it: no limits, confinement, checks or JSON.
// For each two bytes on the socket that is its standard input, it calls f in a
// fresh instance of the component whose text is its argument, and answers with one.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wasmtime.h>
#include <wasmtime/component.h>

static void must(int ok) {
  if (!ok) abort();
}

int main(int argc, char **argv) {
  must(argc == 2);
  wasm_engine_t *engine = wasm_engine_new();
  wasm_byte_vec_t binary;
  must(!wasmtime_wat2wasm(argv[1], strlen(argv[1]), &binary));
  wasmtime_component_t *component;
  must(!wasmtime_component_new(engine, (uint8_t *)binary.data, binary.size, &component));
  wasmtime_component_linker_t *linker = wasmtime_component_linker_new(engine);
  wasmtime_component_export_index_t *index = wasmtime_component_get_export_index(component, NULL, "f", 1);
  must(index != NULL);

  for (uint8_t in[2]; read(0, in, 2) == 2;) {
    wasmtime_store_t *store = wasmtime_store_new(engine, NULL, NULL);
    wasmtime_context_t *context = wasmtime_store_context(store);
    wasmtime_component_instance_t instance;
    wasmtime_component_func_t f;
    wasmtime_component_val_t result = {0}, args[] = { // the call frees what result held
        {.kind = WASMTIME_COMPONENT_U32, .of.u32 = in[0]},
        {.kind = WASMTIME_COMPONENT_U32, .of.u32 = in[1]},
    };
    must(!wasmtime_component_linker_instantiate(linker, context, component, &instance));
    must(wasmtime_component_instance_get_func(&instance, context, index, &f));
    must(!wasmtime_component_func_call(&f, context, args, 2, &result, 1));
    uint8_t out = result.of.u32;
    must(write(0, &out, 1) == 1);
    wasmtime_store_delete(store);
  }
}
