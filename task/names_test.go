package task

import (
	"encoding/json"
	"strings"
	"testing"
)

// echo returns what a task whose arguments are an A gets, or its error, and then its log.
func echo[A any](input string) string {
	var out, log strings.Builder
	if err := run(func(args A) (A, error) { return args, nil }, strings.NewReader(input), &out, &log); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(out.String() + log.String())
}

func TestArgumentsFindTheirFields(t *testing.T) {
	type place struct{ PostCode string }
	type deep struct {
		place
		OldHomes []*place
		ByName   map[string][1]place
		Raw      json.RawMessage
		Choice   struct{ NoneYet, SomeOne *place }
	}
	type tagged struct {
		Zip      string `json:"post-code"`
		PostCode string `json:",omitempty"`
		Own      string `json:"-"`
	}
	for _, c := range []struct{ got, want string }{
		{echo[place](`{"post-code":"a-b"}`), `{"PostCode":"a-b"}`},
		{echo[*place](` { "n": [1, {"x": "\\\"}"}], "POST-code" : "a" } `), `{"PostCode":"a"}`},
		{
			echo[deep](`{"post-code":"a","old-homes":[null,{"post-code":"\",:"}],"by-name":{"k-k":[{"post-code":"c"}]},"raw":{"post-code":1},"choice":{"some-one":{"post-code":"d"}}}`),
			`{"PostCode":"a","OldHomes":[null,{"PostCode":"\",:"}],"ByName":{"k-k":[{"PostCode":"c"}]},"Raw":{"post-code":1},"Choice":{"NoneYet":null,"SomeOne":{"PostCode":"d"}}}`,
		},
		{echo[tagged](`{"post-code":"a"}`), `{"post-code":"a"}`},
		{echo[place](`{"postcode":"a","post-code":"b"}`), `{"PostCode":"a"}`},
		{echo[place](`{"post-code":"a","postc-ode":"b"}`), "reading the arguments: \"post-code\" and \"postc-ode\" both match the field PostCode: tag it, as in `json:\"post-code\"`"},
		{echo[struct{ PostCode, Postcode string }](`{"post-code":"a"}`), "reading the arguments: \"post-code\" matches the fields PostCode and Postcode: tag one `json:\"post-code\"`"},
		{
			echo[struct{ All []place }](`{"all":[{"zip":"a"},{"zip":"b"}]}`),
			`{"All":[{"PostCode":""},{"PostCode":""}]}` + "\nwarning: no argument fills the field PostCode, and no field takes \"zip\": name it as in the WIT, or tag it `json:\",omitempty\"`",
		},
	} {
		if c.got != c.want {
			t.Errorf("got  %s\nwant %s", c.got, c.want)
		}
	}
}
