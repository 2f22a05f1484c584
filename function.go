package cordon

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"

	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policyfile"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A Function is an endorsed function, ready to call. It is safe for concurrent
// use: calls that the machine has no room for wait before their first step. It
// keeps its executor processes between calls, so Close it.
type Function struct {
	runner *run.Runner
	routes []string
}

// Prepare returns the function of this name, if the bundle is endorsed.
func (b *Bundle) Prepare(function string, opts Options) (*Function, error) {
	if _, err := b.content.Function(function); err != nil {
		return nil, fault.Invalid("%w", err)
	}
	endorsed, err := b.host.Trust.Check(b.content.Analysis, b.signature)
	if err != nil {
		return nil, err
	}
	if pin, ok := endorsed.Admitted(); ok {
		b.host.Events.Notice("endorsed %s (%s) automatically: it has the shape that you pinned (%s), and is within your terms",
			b.content.Contract.Name(), b.content.Contract.Identity().Short(), pin.Short())
	}
	runner, err := b.runner(endorsed, function, opts, nil)
	if err != nil {
		return nil, err
	}
	p := runner.Plan
	for _, secret := range policyfile.Undeclared(b.content.Analysis, policyfile.Call{Function: p.Function, Network: p.Network}) {
		b.host.Events.Notice("warning: %s never declared --secret %s, but its steps can use it there", b.content.Contract.Name(), secret)
	}
	return &Function{runner, opts.Routes}, nil
}

// Call runs the function on a JSON object of its parameters, in fresh
// instances, and returns the result as JSON. The endorsement and the policy are checked again
// on every call. If ctx has a deadline that the steps might not meet, the call
// is refused before it starts.
//
// Behind the screen or quarantine the result is nil, and all output goes to
// Options.Out, which holds one call's: Prepare again for the next.
//
// There is a Receipt whenever a step was reached, even with an error. Cordon
// stores it only with Config.Journal.
func (f *Function) Call(ctx context.Context, input []byte) (result []byte, r *Receipt, err error) {
	if len(input) > 0 && input[0] >= 0x80 { // JSON starts in ASCII, and a byte-order mark does not
		if input, err = text.Read("input", bytes.NewReader(input), value.MaxSize); err != nil {
			return nil, nil, fault.Invalid("%w", err)
		}
	}
	call := run.Call{Input: input}
	record, err := f.runner.Execute(ctx, &call)
	return bytes.Clone(call.Result), receiptOf(record), err
}

// Detach returns a context for a call that ctx can end only while it waits for room
// on the machine, with ErrDropped. After that the call runs to its end, so no service
// sees when its caller gave up.
func Detach(ctx context.Context) context.Context { return run.Detach(ctx) }

// ErrDropped is the error of a call that ended as Detach allows. Nothing of it ran.
var ErrDropped = run.ErrDropped

// A Batch is many calls of one function, as cordon call --each makes them.
type Batch struct {
	Name   string    // of the rows' file, for messages
	Rows   io.Reader // JSON Lines or CSV
	Output io.Writer // gets a line for each row, in order
	Rates  []string  // SERVICE=N/s
	Resume bool      // continue a batch that was interrupted

	Keep     []string // columns of Rows to copy to each row's line
	Format   string   // of Output: "jsonl", the default, or "csv"
	Encoding string   // of Rows, if it has no byte-order mark and is not UTF-8: "windows-1252"
	// RetryFailed is Resume that also repeats each step that failed, and the steps that read it.
	RetryFailed bool
	// StartOver is asked before the saved progress of the same batch is discarded. If it is nil, there is only a notice.
	StartOver func(ctx context.Context, question string) bool
}

// CallEach calls the function for each row. If only some rows fail, the others'
// lines are still written, and the error counts the failures.
func (f *Function) CallEach(ctx context.Context, b Batch) (*Receipt, error) {
	rates, err := parseRates(b.Rates, f.runner.Plan.Function.Exposures)
	if err != nil {
		return nil, err
	}
	record, err := f.runner.Execute(ctx, &run.Batch{Name: b.Name, Rows: b.Rows, Output: b.Output, Rates: rates, Routes: f.routes, Resume: b.Resume,
		Keep: b.Keep, Format: b.Format, Encoding: b.Encoding, RetryFailed: b.RetryFailed, StartOver: b.StartOver})
	return receiptOf(record), err
}

// Check returns the refusal that a call would meet if the endorsement has ended, or the policy now forbids it.
func (f *Function) Check() error { return f.runner.Plan.Endorsed.Recheck() }

// A Description is what a program or an AI agent needs to call a function. It
// has no words of the author's but checked names.
type Description struct {
	Exposure      string         // in sentences
	Input, Result map[string]any // JSON Schemas
	Timing        string         // that its calls run with
	FileParams    []string       // the parameters that hold a file or dir
	// Whether it may call a service, whether its result has files, and whether it may write to a store.
	HasServices, MakesFiles, Puts bool
}

// Describe returns the function's Description.
func (f *Function) Describe() Description {
	p := f.runner.Plan
	input, result := p.Function.Input, p.Function.Type.Result
	if p.Files.Inline {
		input, result = files.InlineType(input), files.InlineType(result)
	}
	d := Description{Timing: string(p.Timing), Exposure: explain.ForAgent(p.Endorsed.Analysis(), p.Function, p.Timing == engine.Open), HasServices: len(p.Function.Exposures) > 0,
		Input: explain.Input.Schema(input), Result: explain.Output.Schema(result), MakesFiles: files.In(p.Function.Type.Result), Puts: explain.Puts(p.Function)}
	for _, param := range p.Function.Type.Params {
		if files.In(param.Type) {
			d.FileParams = append(d.FileParams, param.Name)
		}
	}
	return d
}

// Close stops the function's executors, and the renewal of its tokens. Calls in progress fail.
func (f *Function) Close() {
	f.runner.Network.Close()
	f.runner.Close()
}

// parseRates returns the rows per second for each service URL. A service is
// named by its URL, its host, or the author's name for it.
func parseRates(given []string, services []flow.Exposure) (map[string]float64, error) {
	rates := map[string]float64{}
	for _, spec := range given {
		name, amount := spec[:max(strings.LastIndex(spec, "="), 0)], spec[strings.LastIndex(spec, "=")+1:]
		count, unit, _ := strings.Cut(amount, "/")
		n, err := strconv.ParseFloat(count, 64)
		n /= map[string]float64{"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}[unit]
		if err != nil || !(n >= 1e-4 && n <= 1e6) {
			return nil, fault.Invalid("--rate %s: write SERVICE=N/s, as in geo.example.com=10/s", spec)
		}
		var urls []string
		found := false
		for _, e := range services {
			if urls = append(urls, e.URL); strings.TrimSuffix(name, "/") == e.URL || strings.EqualFold(name, e.Parsed.Host()) || name == e.Name {
				rates[e.URL], found = n, true
			}
		}
		if !found {
			return nil, fault.Invalid("--rate %s: the function has no such service; it has %s", spec, cmp.Or(text.List(urls), "none"))
		}
	}
	return rates, nil
}
