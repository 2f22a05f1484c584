package contract

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/value"
)

func getOf(store string) Step {
	return Step{Get: store, Timeout: time.Second, Args: map[string]Arg{"key": {Const: `"k"`}}}
}

func putOf(store string) Step {
	return Step{Put: store, Timeout: time.Second, Args: map[string]Arg{"key": {Const: `"k"`}, "value": {Const: `"v"`}}}
}

var plainStore = Store{Key: str, Value: str, MaxSize: DefaultStoreSize}

// stored adds the store zones, and makes step a a put to it.
func stored(change func(*draft)) func(*draft) {
	return func(d *draft) {
		d.Stores, d.a, d.f.Returns = map[string]Store{"zones": plainStore}, putOf("zones"), "a.some"
		change(d)
	}
}

func zones(change func(*Store)) func(*draft) {
	return func(d *draft) {
		s := plainStore
		change(&s)
		d.Stores["zones"] = s
	}
}

// fedByVM has step a read a VM of tier 2.
func fedByVM(d *draft) {
	d.Tasks["vm"] = Task{Kind: VM, Command: []string{"x"}, CPUs: 1, Disk: minDisk, Limits: limited, Tier: 2}
	d.f.Steps["vm"], d.a.When = Step{Task: "vm"}, "vm"
}

func TestFlawedStores(t *testing.T) {
	const at, a = "stores.zones", "functions.f.steps.a"
	for _, c := range []struct {
		key, want string
		change    func(*draft)
	}{
		{"stores", "limit of 64 stores", func(d *draft) { fill(d.Stores, MaxStores, plainStore) }},
		{"stores.x0", "add a get or a put, or remove it", func(d *draft) { fill(d.Stores, MaxStores-1, plainStore) }},
		{"stores.a/b", "hyphens or underscores", func(d *draft) { d.Stores["a/b"] = plainStore }},
		{at, "", zones(func(s *Store) { s.Key = nil })},
		{at, "", zones(func(s *Store) { s.Value = &value.Type{Kind: "other"} })},
		{at + ".key", "use a string or list<u8>", zones(func(s *Store) { s.Key = &value.Type{Kind: value.File} })},
		{at + ".value", "use a string or list<u8>", zones(func(s *Store) { s.Value = compound(value.Record, field("d", &value.Type{Kind: value.Dir})) })},
		{at + ".ttl", "from 1ms to 36500 days", zones(func(s *Store) { s.TTL = minTTL - 1 })},
		{at + ".ttl", "36500 days", zones(func(s *Store) { s.TTL = maxTTL + 1 })},
		{at + ".max-size", "to 1 TiB", zones(func(s *Store) { s.MaxSize = 0 })},
		{at + ".max-size", "to 1 TiB", zones(func(s *Store) { s.MaxSize = maxStoreSize + 1 })},
		{a, "only one of task, get and put", func(d *draft) { d.a.Task = "find" }},
		{a, "only one of task, get and put", func(d *draft) { d.a.Get = "zones" }},
		{a + ".put", `(did you mean "zones"?)`, func(d *draft) { d.a.Put = "zone" }},
		{a + ".get", "declare it under [stores.NAME]", func(d *draft) { d.a = getOf("other") }},
		{a + ".timeout", "from 1ms to 168h0m0s", func(d *draft) { d.a.Timeout = minLimits.Timeout - 1 }},
		{a + ".timeout", "168h0m0s", func(d *draft) { d.a.Timeout = maxLimits.Timeout + 1 }},
		{a + ".timeout", "under [tasks.find]", func(d *draft) { d.a.Put, d.a.Task = "", "find" }},
		{a, `"a": value is missing: a put of store "zones" takes value: string`, func(d *draft) { delete(d.a.Args, "value") }},
		{a + ".value", `a get of store "zones" has no parameter "value"`, func(d *draft) { d.a.Get, d.a.Put = "zones", "" }},
		{a + ".key", `"a": key must be string, but on is bool`, func(d *draft) { d.a.Args["key"] = Arg{Path: "on"} }},
		{a, "may leave only through quarantine", fedByVM},
		{"tasks.find", `unknown kind "put"`, func(d *draft) { d.find.Kind = Put }},
	} {
		refuses(t, stored(c.change), c.key, c.want)
	}
	for _, change := range []func(*draft){
		zones(func(s *Store) { s.TTL, s.MaxSize = minTTL, 1 }), zones(func(s *Store) { s.TTL, s.MaxSize = maxTTL, maxStoreSize }),
		func(d *draft) { d.a.Timeout = minLimits.Timeout }, func(d *draft) { d.a.Timeout = maxLimits.Timeout },
		func(d *draft) { d.a = getOf("zones"); fedByVM(d) },
	} {
		must(New(drafted(stored(change))))
	}
}

func TestStoreSteps(t *testing.T) {
	f := must(New(drafted(stored(func(d *draft) {
		each := getOf("areas")
		each.Each, d.Stores["areas"] = "rows", plainStore
		d.f.Steps["c"], d.f.Steps["d"] = each, getOf("zones")
		d.f.Steps["e"] = Step{Task: "idle"}
	})))).Funcs()[0]
	var got string
	for _, n := range f.Steps {
		got += fmt.Sprintln(n.Task.Kind, n.Type, n.Store != nil, n.Outward(), n.Task.Limits.Timeout)
	}
	const want = "put option<string> true true 1s\nprogram list<string> false true 10s\nget list<option<string>> true false 1s\nget option<string> true false 1s\nprogram _ false false 1s\n"
	if got != want || len(f.Stores) != 2 || f.Stores[0].Name != "areas" || f.Stores[1] != f.Steps[0].Store {
		t.Errorf("got %s with %v", got, f.Stores)
	}
}

func TestIdentityCoversWhatCanReachAFunction(t *testing.T) {
	// What v puts reaches f by way of w. Nothing of r's or x's does.
	identity := func(changed, path string, change func(*draft)) digest.Digest {
		return must(New(drafted(func(d *draft) {
			d.a.Args["q"] = Arg{Path: path}
			d.Stores = map[string]Store{"near": plainStore, "far": plainStore, "apart": plainStore}
			d.f.Steps["c"] = getOf("near")
			for name, steps := range map[string][2]Step{"w": {getOf("far"), putOf("near")}, "v": {putOf("far"), putOf("far")},
				"r": {getOf("near"), getOf("far")}, "x": {getOf("near"), putOf("apart")}} {
				if name == changed {
					steps[0].Timeout++
				}
				d.Functions[name] = Function{Steps: map[string]Step{"a": steps[0], "b": steps[1]}}
			}
			change(d)
		}))).Funcs()[0].Identity
	}
	for name, moves := range map[string]bool{"w": true, "v": true, "r": false, "x": false} {
		if (identity(name, "s", unchanged) != identity("", "s", unchanged)) != moves {
			t.Errorf("a change to %s: want that it moves f's identity to be %v", name, moves)
		}
	}
	for path, moves := range map[string]bool{"s|pseudonym": true, "s|domain": false} {
		storeless := func(name string) func(*draft) {
			return func(d *draft) { d.Name, d.f.Returns = name, "s|suffix(1)"; delete(d.f.Steps, "c") }
		}
		if (identity("", path, storeless("one")) != identity("", path, storeless("other"))) != moves {
			t.Errorf("with %s: want that the contract's name moves f's identity to be %v", path, moves)
		}
	}
}

func TestGoldenWithViewsAndStores(t *testing.T) {
	built := must(New(drafted(stored(func(d *draft) {
		d.Version, d.Description, d.f.Description = "1.2.0", "Quotes.", "Gives a zone."
		d.a.Args = map[string]Arg{"key": {Path: "s|pseudonym"}, "value": {Path: "s|redact(o.some,rows[].tags[])"}}
		d.Functions["g"].Steps["y"] = getOf("zones")
		zones(func(s *Store) { s.TTL = 30 * day })(d)
	}))))
	data := must(os.ReadFile("testdata/contract-2-stores.cbor"))
	c := must(Decode(data))
	if !bytes.Equal(built.Encoded(), data) {
		t.Error("the encoding changed")
	}
	if got := fmt.Sprintln(c.Identity(), c.Funcs()[0].Identity, c.Funcs()[1].Identity); got != string(must(os.ReadFile("testdata/digests-2-stores.txt"))) {
		t.Errorf("the digests changed: %s", got)
	}
}
