// Package cordon runs code you do not trust on data you care about.
//
// Open a bundle, Inspect it to see which parts of the input can reach which
// service, Endorse it by its identity, then Prepare a function and Call it.
// Tasks run in cordon-wasm, a separate program that must be installed.
package cordon

import (
	"bytes"
	"context"
	"io"
	"time"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// The classes of error, for errors.Is. An error in none of them is the
// machine's, such as a full disk. An error's text may quote a task or an
// author: escape it before display.
var (
	ErrFailed  = fault.ErrFailed  // the function ran, and failed
	ErrInvalid = fault.ErrInvalid // bad input, options or file
	ErrRefused = fault.ErrRefused // by the endorsement, the binding, the seal or the deadline
)

// Config says where Cordon keeps things. The zero Config shares endorsements
// with the cordon command.
type Config struct {
	// Home holds endorsements. The default is $CORDON_HOME, or cordon in the user's configuration folder
	// (on Windows, %LocalAppData%\cordon\home).
	Home string
	// Cache holds what can be rebuilt. The default is $CORDON_CACHE, or cordon in the user's cache folder
	// (on Windows, %LocalAppData%\cordon\cache).
	Cache string
	// Bin holds cordon-wasm. The default is the folder of this program, and then $PATH.
	Bin string
	// Log gets tasks' logs, denials and notices, as lines that are safe to display. The default drops them.
	Log io.Writer
}

// A Bundle is a contract and its binaries, checked against each other.
type Bundle struct {
	app    *app.App
	bundle *app.Bundle
}

// Open loads and checks the bundle at path. It runs nothing.
func Open(path string, cfg Config) (*Bundle, error) {
	a, err := app.New(app.Config{Home: cfg.Home, Cache: cfg.Cache, Bin: cfg.Bin, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	b, err := app.Open(path)
	if err != nil {
		return nil, err
	}
	return &Bundle{a.Unlogged(), b}, nil
}

// A Report says who can learn what. It marshals to the JSON of cordon inspect --json.
type Report struct {
	Name      string                    `json:"name"`
	Identity  string                    `json:"identity"`
	Shape     string                    `json:"shape"`
	Endorsed  bool                      `json:"endorsed"`
	Functions map[string]FunctionReport `json:"functions"`
}

// A FunctionReport is one function's part of a Report. Its lists are sorted.
type FunctionReport struct {
	Identity string `json:"identity"`
	Shape    string `json:"shape"`
	// Padded names the steps that always take their full time.
	Padded []string `json:"padded"`
	// Relays are the pairs of URLs where the first one's response can reach the second.
	Relays [][2]string `json:"relays"`
	// Exposure has, by service URL, the atoms of the input that the service may learn.
	Exposure map[string][]string `json:"exposure"`
	// Images are those that its VM tasks need, by digest. They are not in the bundle.
	Images []string `json:"images,omitempty"`
}

// Inspect derives the bundle's Report. It believes nothing that the author says.
func (b *Bundle) Inspect() (Report, error) {
	r, err := b.app.Inspect(b.bundle)
	if err != nil {
		return Report{}, err
	}
	functions := map[string]FunctionReport{}
	for name, f := range r.Functions {
		functions[name] = FunctionReport{string(f.Identity), string(f.Shape), f.Padded, f.Relays, f.Exposure, f.Images}
	}
	return Report{r.Name, string(r.Identity), string(r.Shape), r.Endorsed, functions}, nil
}

// Endorse allows the bundle to run from now on, if it has this identity. Pass
// the identity that a person reviewed, not whatever Inspect just returned.
//
// It keeps the screen, pin and limits of an existing endorsement, and a new
// version of a screened name is screened. Only cordon endorse drops a term.
func (b *Bundle) Endorse(identity string) error {
	return b.app.Endorse(b.bundle, app.Answer{Identity: identity})
}

// Options are the caller's choices for a function. Each is the flag of cordon
// call that has its name, and the zero value is that flag's default.
type Options struct {
	Routes   []string      // SERVICE_URL=TARGET_URL
	CAFiles  []string      // more root certificates to trust
	Proxy    string        // the URL of an HTTP proxy
	Secrets  []string      // NAME@HOST, with the value in this process's $NAME
	Timing   string        // "padded", "full" (use it if you call in a loop) or "open"
	Deadline time.Duration // refuse if the steps could take longer
	Jobs     int           // how many elements of an each run at once

	// Root is the folder that an input's file and dir values must be under, and
	// where relative paths start. Without one, an input can name no file.
	Root string
	// Out is the folder for a result's files. A function that returns any needs it.
	Out              string
	Include, Exclude []string

	Accel           string // "kvm", "tcg" or "auto"
	AllowEmulation  bool   // run tiers 2 and 3 without KVM
	AllowUnmeasured bool   // run tiers 2 and 3 and the screen on Hyper-V
	Yes             bool   // release the output of tier 3, which is otherwise held

	// Screen releases only what the screen passes. The fields after it need it.
	Screen                              bool
	ScreenPatterns                      []string
	Screener, ScreenerImage, Label      string
	MaxReleasedBytes                    int64
	MaxReleasedFiles, MaxReleasesPerDay int
}

// A Function is an endorsed function, ready to call. It is safe for concurrent
// use. It keeps its executor processes between calls, so Close it.
type Function struct{ caller *app.Caller }

// Prepare returns the function of this name, if the bundle is endorsed.
func (b *Bundle) Prepare(function string, opts Options) (*Function, error) {
	caller, err := b.app.NewCaller(b.bundle, function, app.CallOptions{
		Egress: egress.Config{Routes: opts.Routes, CAFiles: opts.CAFiles, Proxy: opts.Proxy, Secrets: opts.Secrets},
		Timing: opts.Timing, Deadline: opts.Deadline, Jobs: opts.Jobs, Out: opts.Out,
		Files: files.Filter{Root: opts.Root, Closed: opts.Root == "", Include: opts.Include, Exclude: opts.Exclude},
		VM:    app.VMOptions{Accel: opts.Accel, AllowEmulation: opts.AllowEmulation, AllowUnmeasured: opts.AllowUnmeasured},
		Gate: app.GateOptions{Screen: opts.Screen, Patterns: opts.ScreenPatterns, Screener: opts.Screener, ScreenerImage: opts.ScreenerImage,
			Label: opts.Label, Yes: opts.Yes, Caps: release.Caps{Bytes: opts.MaxReleasedBytes, Files: opts.MaxReleasedFiles, Runs: opts.MaxReleasesPerDay}},
	})
	if err != nil {
		return nil, err
	}
	return &Function{caller}, nil
}

// Call runs the function on a JSON object of its parameters, in fresh
// instances, and returns the result as JSON. The endorsement is checked again
// on every call. If ctx has a deadline that the steps might not meet, the call
// is refused before it starts.
//
// Behind the screen or quarantine the result is nil, and all output goes to
// Options.Out, which holds one call's: Prepare again for the next.
//
// There is a Receipt whenever a step was reached, even with an error. Cordon
// does not store it.
func (f *Function) Call(ctx context.Context, input []byte) (result []byte, r *Receipt, err error) {
	if len(input) > 0 && input[0] >= 0x80 { // JSON starts in ASCII, and a byte-order mark does not
		if input, err = text.Read("input", bytes.NewReader(input), value.MaxSize); err != nil {
			return nil, nil, fault.Invalid("%w", err)
		}
	}
	v, record, err := f.caller.Call(ctx, input)
	if record != nil {
		r = &Receipt{record}
	}
	return bytes.Clone(v), r, err
}

// Close stops the function's executors. Calls in progress fail.
func (f *Function) Close() { f.caller.Close() }

// A Receipt records a call: the identities, each step's outcome and
// certificate, and the traffic to each service. It holds nothing of the input,
// though its outcomes and byte counts can hint at it.
type Receipt struct{ record *receipt.Receipt }

// MarshalJSON returns the receipt as cordon call --receipt writes it.
func (r *Receipt) MarshalJSON() ([]byte, error) { return r.record.Encode() }
