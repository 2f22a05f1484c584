//nolint:gocritic // dupSubExpr trips on the code that cgo generates
package component

// #include "api.h"
import "C"

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// each yields the items that nth finds. One is freed when the loop moves on.
func each(nth func(i C.size_t, n *name, it *item) C.bool) iter.Seq2[string, *item] {
	return func(yield func(string, *item) bool) {
		n, it := new(name), new(item)
		for i, more := C.size_t(0), true; more && bool(nth(i, n, it)); i++ {
			more = yield(n.String(), it)
			C.wasmtime_component_item_delete(it)
		}
	}
}

// members yields what an instance holds.
func members(instance *item) iter.Seq2[string, *item] {
	t := itemAs[*C.wasmtime_component_instance_type_t](instance)
	return each(func(i C.size_t, n *name, it *item) C.bool {
		return C.wasmtime_component_instance_type_export_nth(t, engine(), i, &n.data, &n.size, it)
	})
}

// functions yields the exported functions, as "fn" or "interface#fn".
func (c *Component) functions(yield func(string, *item) bool) {
	t := C.wasmtime_component_type(c.code)
	defer C.wasmtime_component_type_delete(t)
	for outer, it := range each(func(i C.size_t, n *name, it *item) C.bool {
		return C.wasmtime_component_type_export_nth(t, engine(), i, &n.data, &n.size, it)
	}) {
		switch it.kind {
		case C.WASMTIME_COMPONENT_ITEM_COMPONENT_FUNC:
			if !yield(outer, it) {
				return
			}
		case C.WASMTIME_COMPONENT_ITEM_COMPONENT_INSTANCE:
			for inner, it := range members(it) {
				if it.kind == C.WASMTIME_COMPONENT_ITEM_COMPONENT_FUNC && !yield(outer+"#"+inner, it) {
					return
				}
			}
		}
	}
}

func (c *Component) hasFunction() bool {
	for range c.functions {
		return true
	}
	return false
}

// Choose picks, once, the function that Call runs, and returns its full name
// and type. An empty name stands for the only function.
func (c *Component) Choose(export string) (string, value.Func, error) {
	var names []string
	var err error
	for name, it := range c.functions {
		if len(names) == maxFunctions {
			return "", value.Func{}, fmt.Errorf("it exports more than %d functions", maxFunctions)
		}
		if names = append(names, name); name == export || export == "" && len(names) == 1 {
			c.typ, err = readFunc(itemAs[*C.wasmtime_component_func_type_t](it))
		}
	}
	switch {
	case export == "" && len(names) == 1:
		export = names[0]
	case export == "":
		return "", value.Func{}, fmt.Errorf("it exports %d functions: set export to one of %s", len(names), list(names))
	case !slices.Contains(names, export):
		return "", value.Func{}, fmt.Errorf("it exports no function %.200q%s: set export to one of %s", export, text.Suggest(export, names), list(names))
	}
	if err != nil {
		return "", value.Func{}, fmt.Errorf("%.200q cannot be a task: %w", export, err)
	}
	for part := range strings.SplitSeq(export, "#") {
		parent := c.export
		c.export = C.wasmtime_component_get_export_index(c.code, parent, chars(part), C.size_t(len(part)))
		if parent != nil {
			C.wasmtime_component_export_index_delete(parent)
		}
		if c.export == nil {
			return "", value.Func{}, fmt.Errorf("cannot find the export %.200q", export)
		}
	}
	return export, c.typ, nil
}

const maxFunctions = 10_000

func list(names []string) string {
	const most = 20
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.200q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "and "+strconv.Itoa(len(names)-most)+" more")
	}
	return strings.Join(quoted, ", ")
}
