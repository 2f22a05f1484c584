//nolint:gocritic // dupSubExpr trips on the code that cgo generates
package component

// #include "api.h"
import "C"

import (
	"fmt"
	"runtime/cgo"
	"slices"

	"example.com/cordon/internal/sandbox/wasm/wasi"
)

const maxImports = 1000

// A binding is what Wasmtime hands back when it calls an import.
type binding struct {
	c        *Component
	f        wasi.Func
	resource wasi.Resource
}

// A linking defines a component's imports.
type linking struct {
	c         *Component
	root      *C.wasmtime_component_linker_instance_t
	resources []*C.wasmtime_component_resource_type_t // those that WASI provides
}

// link defines exactly what the component imports, under its own names and
// versions. It refuses all but WASI and types.
func (c *Component) link() error {
	c.linker = C.wasmtime_component_linker_new(engine())
	l := linking{c: c, root: C.wasmtime_component_linker_root(c.linker)}
	t := C.wasmtime_component_type(c.code)
	defer func() {
		C.wasmtime_component_type_delete(t)
		C.wasmtime_component_linker_instance_delete(l.root)
		for _, resource := range l.resources {
			C.wasmtime_component_resource_type_delete(resource)
		}
	}()
	count := 0
	for name, it := range each(func(i C.size_t, n *name, it *item) C.bool {
		return C.wasmtime_component_type_import_nth(t, engine(), i, &n.data, &n.size, it)
	}) {
		if count++; count > maxImports {
			return fmt.Errorf("it has more than %d imports", maxImports)
		}
		if iface, ok := wasi.Interface(name); ok && it.kind == C.WASMTIME_COMPONENT_ITEM_COMPONENT_INSTANCE {
			if err := l.define(name, iface, it); err != nil {
				return err
			}
		} else if !l.onlyTypes(it) {
			return refuse(name)
		}
	}
	return nil
}

func refuse(name string) error {
	return fmt.Errorf("it imports %.200q, but a component may import only types and Cordon's part of WASI 0.2", name)
}

// onlyTypes reports whether an import needs nothing from the host.
func (l *linking) onlyTypes(it *item) bool {
	if it.kind != C.WASMTIME_COMPONENT_ITEM_COMPONENT_INSTANCE {
		return l.isType(it)
	}
	for _, member := range members(it) {
		if !l.isType(member) {
			return false
		}
	}
	return true
}

// isType reports whether it is a value type, or another name for a resource of WASI's.
func (l *linking) isType(it *item) bool {
	return it.kind == C.WASMTIME_COMPONENT_ITEM_TYPE || it.kind == C.WASMTIME_COMPONENT_ITEM_RESOURCE &&
		slices.ContainsFunc(l.resources, func(known *C.wasmtime_component_resource_type_t) bool {
			return bool(C.wasmtime_component_resource_type_equal(known, itemAs[*C.wasmtime_component_resource_type_t](it)))
		})
}

func (l *linking) define(imported, iface string, instance *item) error {
	var into *C.wasmtime_component_linker_instance_t
	if err := take(C.wasmtime_component_linker_instance_add_instance(l.root, chars(imported), C.size_t(len(imported)), &into)); err != nil {
		return err
	}
	defer C.wasmtime_component_linker_instance_delete(into)
	l.c.imports = append(l.c.imports, imported)
	for name, it := range members(instance) {
		var err error
		if f, ok := wasi.LookupFunc(iface, name); ok && it.kind == C.WASMTIME_COMPONENT_ITEM_COMPONENT_FUNC {
			handle := cgo.NewHandle(&binding{c: l.c, f: f})
			err = take(C.cordon_add_func(into, chars(name), C.size_t(len(name)), C.uintptr_t(handle)))
		} else if r, ok := wasi.LookupResource(iface, name); ok && it.kind == C.WASMTIME_COMPONENT_ITEM_RESOURCE {
			handle := cgo.NewHandle(&binding{c: l.c, resource: r})
			err = take(C.cordon_add_resource(into, chars(name), C.size_t(len(name)), C.uint32_t(r), C.uintptr_t(handle)))
			l.resources = append(l.resources, C.wasmtime_component_resource_type_clone(itemAs[*C.wasmtime_component_resource_type_t](it)))
		} else if !l.isType(it) {
			err = refuse(imported + "#" + name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
