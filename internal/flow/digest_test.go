package flow_test

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

// An effect is what a change to a contract does to its digests. None moves the
// shape alone, because the shape is derived from what the identity covers.
type effect string

const (
	neither      effect = "no digest moves"
	contractOnly effect = "the contract's identity moves, and no function's"
	identity     effect = "the identities move"
	both         effect = "the identities and the shapes move"
	refused      effect = "it is no contract"
)

// An edit sets what is at a path of field names, map keys and indexes.
type edit struct {
	path string
	to   any
}

// renamed, as the value of an edit, moves a map's entry to this key.
type renamed string

var format2 = edit{"Format", contract.LatestFormat}

// A change classifies the fields on the path of its first edit. Further edits keep the contract valid.
type change struct {
	want  effect
	edits []edit
}

// changesWithStores are made to withStores.
var changesWithStores = []change{
	{identity, []edit{{"Name", "other"}}},
	{identity, []edit{{"Stores.s.Key", ct.U8}, {"Functions.f.Steps.get.Args.key.Const", "1"}, {"Functions.w.Steps.put.Args.key.Const", "1"}}},
	{identity, []edit{{"Stores.t.Value", ct.Bool}}},
	{identity, []edit{{"Stores.s.TTL", time.Hour}}},
	{identity, []edit{{"Stores.s.MaxSize", 1 << 10}}},
	{identity, []edit{{"Functions.f.Steps.get.Timeout", time.Minute}}},
	{both, []edit{{"Functions.f.Steps.get.Get", "t"}}},
	{both, []edit{{"Functions.w.Steps.put.Put", "t"}}},
	{both, []edit{{"Functions.w.Steps.put.Args.value.Path", "note"}}},
}

// withStores adds a function w that puts to a store, which f gets and tells a service of.
func withStores() contract.Spec {
	spec, key := everyKind(), ct.Arg{Path: `"k"`}
	spec.Functions["w"] = contract.Function{Type: value.Func{Params: spec.Functions["f"].Type.Params}}
	ct.Add(&spec, "w", ct.Put("put", "s", key, ct.Arg{Path: "name", Type: ct.String}))
	ct.Add(&spec, "f", ct.Get("get", "s", key, ct.String), ct.Get("other", "t", key, ct.String), ct.Step{Name: "tell", When: "get.some", Services: "geo"})
	return spec
}

var changes = []change{
	{refused, []edit{{"Format", contract.Format + 1}}},
	{refused, []edit{{"Parallel", true}}},
	{identity, []edit{{"Parallel", true}, {"Format", contract.LatestFormat}}},
	{contractOnly, []edit{{"Name", "other"}}},
	{contractOnly, []edit{{"Version", "2"}, format2}},
	{contractOnly, []edit{{"Description", "words"}, format2}},
	{identity, []edit{{"Functions.f.Description", "words"}, format2}},
	{both, []edit{{"Functions.f.Steps.online.Args.a.Path", "name|prefix(2)"}, format2}},
	{identity, []edit{{"Functions.f.Steps.offline.Args.a.Path", "name|prefix(2)"}, format2}},

	{identity, []edit{{"Services.geo", renamed("maps")}, {"Tasks.online.Services.0", "maps"}}},
	{both, []edit{{"Services.geo.URL", ct.URL("tax")}}},
	{both, []edit{{"Services.geo.Methods", []string{"GET"}}}},
	{neither, []edit{{"Services.geo.Methods", []string{}}}},
	{identity, []edit{{"Services.geo.Secrets", []string{"KEY"}}}},

	{identity, []edit{{"Tasks.online", renamed("lookup")}, {"Functions.f.Steps.online.Task", "lookup"}}},
	{identity, []edit{{"Tasks.online.Kind", contract.Component}, {"Tasks.online.Export", "run"}}},
	{identity, []edit{{"Tasks.online.Type.Params.0.Name", "q"}, {"Functions.f.Steps.online.Args.a", renamed("q")}}},
	{identity, []edit{{"Tasks.online.Type.Result", ct.Bool}}},
	{identity, []edit{{"Tasks.online.Wasm", digest.Of([]byte("new"))}}},
	{both, []edit{{"Tasks.offline.Services", []string{"geo"}}, {"Tasks.offline.Limits.MaxRequests", 1}}},
	{identity, []edit{{"Tasks.component.Services", []string{"geo"}}, {"Tasks.component.Limits.MaxRequests", 1}}}, // it has only a constant
	{identity, []edit{{"Tasks.online.Limits.Timeout", time.Minute}}},
	{identity, []edit{{"Tasks.online.Limits.Memory", 1 << 20}}},
	{identity, []edit{{"Tasks.online.Limits.MaxRequests", 1}}},
	{identity, []edit{{"Tasks.online.Limits.MaxOutput", 1}}},
	{identity, []edit{{"Tasks.component.Export", "other"}}},
	{identity, []edit{{"Tasks.vm.Command.0", "false"}}},
	{identity, []edit{{"Tasks.vm.Image", digest.Of([]byte("image"))}}},
	{identity, []edit{{"Tasks.vm.Files", digest.Of([]byte("files"))}}},
	{identity, []edit{{"Tasks.vm.CPUs", 2}}},
	{identity, []edit{{"Tasks.vm.Disk", 1 << 30}}},
	{identity, []edit{{"Tasks.vm.Tier", 2}}},

	{both, []edit{{"Functions.f", renamed("f2")}}},
	{both, []edit{{"Functions.f.Type.Params.4.Name", "unused"}}},
	{both, []edit{{"Functions.f.Type.Params.4.Type.Kind", value.Variant}}},
	{both, []edit{{"Functions.f.Type.Params.4.Type.Fields.0.Name", "ys"}}},
	{both, []edit{{"Functions.f.Type.Params.4.Type.Fields.0.Type.Elem", ct.Bool}}},
	{both, []edit{{"Functions.f.Type.Result", ct.Bool}, {"Functions.f.Returns", "gift"}}},
	{identity, []edit{{"Functions.f.Returns", "note"}}},
	{identity, []edit{{"Functions.record.ReturnsFields.x", "note"}}},

	{identity, []edit{{"Functions.f.Steps.online", renamed("first")}}},
	{identity, []edit{{"Functions.f.Steps.again.Task", "component"}}},
	{both, []edit{{"Functions.f.Steps.again.Task", "online"}}},
	{identity, []edit{{"Functions.f.Steps.offline.Args.a.Path", "name"}}},
	{both, []edit{{"Functions.f.Steps.online.Args.a.Path", "note"}}},
	{identity, []edit{{"Functions.f.Steps.component.Args.a.Const", `"y"`}}},
	{identity, []edit{{"Functions.f.Steps.offline.When", "gift"}}},
	{both, []edit{{"Functions.f.Steps.online.When", "gift"}}},
	{identity, []edit{{"Functions.f.Steps.offline.Each", "tags"}}},
	{both, []edit{{"Functions.f.Steps.online.Each", "tags"}}},
}

// bystander is the function that no change touches.
const bystander = "g"

// everyKind returns a contract with a task of each kind and a result of each form.
func everyKind() contract.Spec {
	params := ct.Of(value.Record, "name", ct.String, "note", ct.String, "gift", ct.Bool, "tags", ct.List(ct.String),
		"spare", ct.Of(value.Record, "xs", ct.List(ct.U8)))
	spec := ct.Spec(params, ct.Arg{Path: "name", Type: ct.String},
		reads("online", "name", "geo"), reads("offline", "note", ""), reads("component", "name", ""))

	component, steps := spec.Tasks["component"], spec.Functions["f"].Steps
	component.Kind, component.Export = contract.Component, "run"
	spec.Tasks["component"] = component
	spec.Tasks["vm"] = contract.Task{Kind: contract.VM, Command: []string{"true"}, CPUs: contract.DefaultCPUs,
		Disk: contract.DefaultDisk, Limits: contract.DefaultLimits(contract.VM, false)}
	steps["component"].Args["a"] = contract.Arg{Const: `"x"`}
	steps["vm"], steps["again"] = contract.Step{Task: "vm"}, contract.Step{Task: "offline", Args: map[string]contract.Arg{"a": {Path: "note"}}}

	spec.Functions["record"] = contract.Function{ReturnsFields: map[string]string{"x": "name"},
		Type: value.Func{Params: params.Fields[:2], Result: ct.Of(value.Record, "x", ct.String)}}
	spec.Tasks["idle"] = contract.Task{Kind: contract.Program, Wasm: digest.Of(nil), Limits: contract.DefaultLimits(contract.Program, false)}
	spec.Functions[bystander] = contract.Function{Steps: map[string]contract.Step{"idle": {Task: "idle"}}}
	return spec
}

// assign carries out an edit beneath v, and returns the fields that it passed through.
func assign(v reflect.Value, path []string, to any) (fields []string) {
	if len(path) == 0 {
		v.Set(reflect.ValueOf(to).Convert(v.Type()))
		return nil
	}
	switch v.Kind() {
	case reflect.Struct:
		return append(assign(v.FieldByName(path[0]), path[1:], to), v.Type().String()+"."+path[0])
	case reflect.Pointer: // types are shared, so edit a copy
		own := reflect.New(v.Type().Elem())
		own.Elem().Set(v.Elem())
		v.Set(own)
		return assign(own.Elem(), path, to)
	case reflect.Slice:
		i, _ := strconv.Atoi(path[0])
		return assign(v.Index(i), path[1:], to)
	default:
		key, entry := reflect.ValueOf(path[0]), reflect.New(v.Type().Elem()).Elem()
		entry.Set(v.MapIndex(key))
		if name, ok := to.(renamed); ok && len(path) == 1 {
			v.SetMapIndex(key, reflect.Value{})
			key = reflect.ValueOf(string(name))
		} else {
			fields = assign(entry, path[1:], to)
		}
		v.SetMapIndex(key, entry)
		return fields
	}
}

// fieldsOf adds to found the fields of every struct that can be reached from t.
func fieldsOf(t reflect.Type, found []string) []string {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return fieldsOf(t.Elem(), found)
	case reflect.Struct:
		for field := range t.Fields() {
			if name := t.String() + "." + field.Name; !slices.Contains(found, name) {
				found = fieldsOf(field.Type, append(found, name))
			}
		}
	}
	return found
}

func effectOf(t *testing.T, before *flow.Analysis, spec contract.Spec) effect {
	t.Helper()
	if _, err := contract.New(spec); err != nil {
		t.Log(err)
		return refused
	}
	after := analyze(t, spec)
	var identities, shapes bool
	for i, old := range before.Functions {
		f := after.Functions[i]
		if old.Name == bystander && ((f.Identity != old.Identity) != spec.Parallel || f.Shape != old.Shape) { // every function uses Parallel
			t.Error("the digests of a function do not follow what it uses")
		}
		if f.Shape != old.Shape && f.Identity == old.Identity {
			t.Errorf("the shape of %s moved, and its identity did not", f.Name)
		}
		identities, shapes = identities || f.Identity != old.Identity, shapes || f.Shape != old.Shape
	}
	return map[[4]bool]effect{
		{}:                       neither,
		{true}:                   contractOnly,
		{true, true}:             identity,
		{true, true, true, true}: both,
	}[[4]bool{after.Contract.Identity() != before.Contract.Identity(), identities, after.Shape != before.Shape, shapes}]
}

func TestEveryFieldMovesTheDigestsThatItShould(t *testing.T) {
	var classified []string
	for i, c := range slices.Concat(changes, changesWithStores) {
		base := everyKind
		if i >= len(changes) {
			base = withStores
		}
		before, spec := analyze(t, base()), base()
		for i, e := range c.edits {
			if fields := assign(reflect.ValueOf(&spec).Elem(), strings.Split(e.path, "."), e.to); i == 0 {
				classified = append(classified, fields...)
			}
		}
		t.Run(c.edits[0].path, func(t *testing.T) {
			if got := effectOf(t, before, spec); got != c.want {
				t.Errorf("set to %v: got %q, want %q", c.edits[0].to, got, c.want)
			}
		})
	}
	for _, field := range fieldsOf(reflect.TypeFor[contract.Spec](), nil) {
		if !slices.Contains(classified, field) {
			t.Errorf("%s is not classified: add a change that says which digests it moves", field)
		}
	}
}
