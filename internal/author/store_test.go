package author

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
)

// cache follows shipping, from its line 27.
const cache = `[stores.zones]
key = "string"
value = "list<item>"
ttl = "30d"

[functions.quote.steps.known]
get = "zones"
key = "order.address.postcode | prefix(3)"

[functions.quote.steps.keep]
put = "zones"
when = "known.none"
key = { value = "k" }
value = "order.items"
timeout = "50ms"
`

func cached(oldNew ...string) tree {
	return tree{"cordon.toml": strings.NewReplacer(oldNew...).Replace(shipping + cache)}
}

func TestStoresViewsAndWords(t *testing.T) {
	spec := specOf(t, cached(`wit =`, "version = '1.2'\ndescription = '''\r\nTwo\r\nlines'''\nwit =", `returns = "cost"`, "returns = 'cost'\ndescription = 'A price'"))
	s, f := spec.Stores["zones"], spec.Functions["quote"]
	if s.Value.String() != "list<record { sku: string, grams: u32 }>" || s.TTL != 720*time.Hour || s.MaxSize != 64<<20 {
		t.Errorf("the store is %+v", s)
	}
	const steps = `{ map[key:{order.address.postcode|prefix(3) }]   zones  1s} { map[key:{ "k"} value:{order.items }] known.none   zones 50ms}`
	if got := fmt.Sprint(f.Steps["known"], f.Steps["keep"]); got != steps {
		t.Errorf("the steps are %s", got)
	}
	if spec.Format != contract.LatestFormat || spec.Version != "1.2" || spec.Description != "Two\nlines" || f.Description != "A price" {
		t.Errorf("format %d, and words %q", spec.Format, []string{spec.Version, spec.Description, f.Description})
	}
	respelled := cached(" | prefix(3)", "|prefix( 03 )", `"30d"`, "'29d 24h'\nmax-size = '64MiB'", `get = "zones"`, "get = 'zones'\ntimeout = '1s'", "<item>", "< item >")
	if mustBuild(t, project(t, respelled)).Identity() != mustBuild(t, project(t, cached())).Identity() {
		t.Error("spelling reached the contract")
	}
}

func TestFlawsInStoresAndViews(t *testing.T) {
	for _, c := range [][3]string{
		{"<item>", "<iten>", `29: store "zones": value: the WIT has no type "iten" (did you mean "item"?)`},
		{"<item>", "<item", `29: store "zones": value: expected`},
		{"list<item>", "file", `29: store "zones": a store cannot hold a file or dir`},
		{`key = "string"`, "", `27: store "zones": key is missing: add a line such as key = "string"`},
		{`ttl = "30d"`, `tll = "30d"`, `30: store "zones": unknown key "tll" (did you mean "ttl"?)`},
		{"30d", "1 month", `30: store "zones": "ttl" must be a time in quotes`},
		{"30d", "0d", `30: store "zones": ttl cannot be zero`},
		{"30d", "99999d", `30: store "zones": ttl must be from`},
		{`get = "zones"`, `get = "zone"`, `33: step "known": there is no store "zone" (did you mean "zones"?)`},
		{`put = "zones"`, `put = "zone"`, `37: step "keep": there is no store "zone"`},
		{`get = "zones"`, `gett = "zones"`, `33: step "known": unknown key "gett" (did you mean "get"?)`},
		{`get = "zones"`, "get = 'zones'\ntask = 'price'", `34: step "known": a step has only one of task, get and put`},
		{`put = "zones"`, `get = "zones"`, `40: step "keep": a get of store "zones" has no parameter "value"`},
		{`value = "order.items"`, "", `36: step "keep": value is missing`},
		{`"order.items"`, `"order.name"`, `40: step "keep": value must be list<`},
		{`value = "k"`, `value = 1`, `39: step "keep": the value of "key": `},
		{`task = "price"`, "task = 'price'\ntimeout = '1s'", `25: step "cost": timeout is for a get or put`},
		{"prefix(3)", "prefx(3)", `34: step "known": there is no view "prefx" (did you mean "prefix"?)`},
		{"prefix(3)", "band(3)", `34: step "known": band(3) needs a number, but order.address.postcode is string`},
		{`args.zone = "zone"`, `args.zone = "zone | prefix(1)"`, `25: step "cost": a view is of the input`},
		{`wit =`, "version = 1.2\nwit =", `2: "version" must be a string in quotes, not a number`},
		{`wit =`, "version = '" + strings.Repeat("1", 65) + "'\nwit =", `2: version must be UTF-8 text of at most 64 characters`},
	} {
		t.Run(c[2], func(t *testing.T) {
			t.Chdir(project(t, cached(c[0], c[1])))
			if _, err := Build(t.Context(), ".", passThrough); !errors.Is(err, fault.ErrInvalid) || !strings.HasPrefix(err.Error(), "cordon.toml:"+c[2]) {
				t.Errorf("got %v", err)
			}
		})
	}
}
