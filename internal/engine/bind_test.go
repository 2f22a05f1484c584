package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// A countdown is a context that ends once it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func endingAfter(asks int) *countdown { return &countdown{context.Background(), asks} }

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

// nodeOf returns the last of these steps.
func nodeOf(t *testing.T, steps ...ct.Step) *contract.Node {
	return analyze(t, ct.Spec(input, ct.Arg{}, steps...)).Order[len(steps)-1].Node
}

func pathOf(t *testing.T, a ct.Arg) *contract.Path { return nodeOf(t, passes("a", a)).Args[0].Path }

func filled(ctx context.Context, n *contract.Node, s *source) (b binding) {
	b.fill(ctx, n, contract.FromInput, s)
	return b
}

// withRows returns the sample, with so many rows.
func withRows(t *testing.T, n int) value.Value {
	rows := strings.TrimSuffix(strings.Repeat(`{"n":1},`, n), ",")
	return parse(t, input, `{"name": "A", "yes": true, "no": false, "pay": {"card": "1"}, "rows": [`+rows+`]}`)
}

var (
	numbers = arg("rows[].n", ct.List(ct.U8))
	number  = arg("item.n", ct.U8)
)

func TestAReadThatIsCutShortFailsPromptly(t *testing.T) {
	in := withRows(t, 10)
	for _, step := range []ct.Step{
		passes("a", numbers), passes("a", arg("name?", ct.Option(ct.String))), with(passes("a", number), "yes", "rows", ""),
	} {
		n := nodeOf(t, step)
		whole := fmt.Sprint(filled(t.Context(), n, inputSource(in, nil)))
		for asks := 0; ; asks++ {
			ctx, s := endingAfter(asks), inputSource(in, nil)
			b := filled(ctx, n, s)
			if ctx.left >= 0 {
				break
			}
			if !errors.Is(b.err, context.Canceled) || b.Skip || ctx.left < -2 {
				t.Errorf("%+v, after %d asks and %d more: %+v", step, asks, -ctx.left, b)
			}
			if again := fmt.Sprint(filled(t.Context(), n, s)); again != whole {
				t.Errorf("%+v: the next step read %s, want %s", step, again, whole)
			}
		}
	}
	root := newCursor(in)
	if _, err := read(endingAfter(0), root, pathOf(t, name), nil); err == nil || root.parts != nil {
		t.Errorf("it scanned the value once cancelled: %v", err)
	}
}

func TestStepsThatReadTheSameShareIt(t *testing.T) {
	s := inputSource(parse(t, input, sample), nil)
	lists := nodeOf(t, ct.Step{Name: "a", Args: []ct.Arg{numbers, name}})
	first, second := filled(t.Context(), lists, s), filled(t.Context(), lists, s)
	if &first.Args[0][0] != &second.Args[0][0] {
		t.Error("a list was built twice")
	}
	columns := nodeOf(t, ct.Step{Name: "a", Each: "rows", Args: []ct.Arg{number, arg("item", row)}})
	first, second = filled(t.Context(), columns, s), filled(t.Context(), columns, s)
	if &first.Columns[0][0] != &second.Columns[0][0] {
		t.Error("a column was built twice")
	}
}

func TestAValueIsSplitOnceAndNotCopied(t *testing.T) {
	root, card := newCursor(withRows(t, 1)), pathOf(t, arg("pay.card", ct.String))
	var payloads [2]*cursor
	for i := range payloads {
		if v, err := read(t.Context(), root, card, nil); string(v) != `"1"` || len(root.parts) != len(input.Fields) {
			t.Fatalf("got %s from %d parts: %v", v, len(root.parts), err)
		}
		payloads[i] = root.parts[input.Index("pay")].parts[0]
	}
	rows, _ := read(t.Context(), root, pathOf(t, arg("rows[]", ct.List(row))), nil)
	if payloads[0] != payloads[1] || &rows[0] != &root.parts[input.Index("rows")].value[0] {
		t.Error("a part was made again")
	}
}

func TestAStepFetchesAnEarlierResultOnceOrNotAtAll(t *testing.T) {
	n := nodeOf(t, passes("a", name), ct.Step{Name: "b", Args: []ct.Arg{arg("a", ct.String), arg("a?", ct.Option(ct.String))}})
	for skip, want := range map[bool]int{false: 1, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			fetches := 0
			_, err := attempt(t.Context(), n, &fakeTask{body: echo}, &binding{Skip: skip}, func(*contract.Node) value.Value {
				fetches++
				return value.Value(`"A"`)
			})
			if err != nil || fetches != want {
				t.Errorf("skip %v: %d fetches, %v", skip, fetches, err)
			}
		})
	}
}

func TestTheLimitOnEach(t *testing.T) {
	for _, c := range []struct {
		rows  int
		when  string
		fails bool
	}{{MaxEach, "yes", false}, {MaxEach + 1, "yes", true}, {MaxEach + 1, "no", false}} {
		n := nodeOf(t, passes("a", name), with(passes("b", arg("a", ct.String)), c.when, "rows", ""))
		in := value.Value(strings.Replace(string(withRows(t, 0)), "[]", "["+strings.Repeat("{},", c.rows-1)+"{}]", 1))
		spilled := filled(t.Context(), n, inputSource(in, nil))
		var b binding
		err := b.decode(spilled.encode(n))
		b.fill(t.Context(), n, contract.FromStep, stepSource(byIndex([]value.Value{value.Value(`"A"`)})))
		if err != nil || (fault.CauseOf(b.err) == fault.Cap) != c.fails {
			t.Errorf("%+v: %v, %v", c, b.err, err)
		}
	}
}

func TestWhenAsksOnlyABoolToBeTrue(t *testing.T) {
	maybe := ct.Step{Name: "a", Result: ct.Option(ct.Bool)}
	var b binding
	b.fill(t.Context(), nodeOf(t, maybe, ct.Step{Name: "b", When: "a"}), contract.FromStep, stepSource(byIndex([]value.Value{parse(t, maybe.Result, "false")})))
	if b.Skip || b.err != nil {
		t.Errorf("after a step that succeeded: %+v", b)
	}
}
