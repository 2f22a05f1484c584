// Package mcp offers endorsed functions and a lasting sandbox to an agent, as tools of the
// Model Context Protocol. The agent chooses a tool and its input, and nothing else.
package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/cordon"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// maxResult bounds a result's JSON. It is sent twice, once escaped, and clients bound a message.
const maxResult = 4 << 20

// A tool is one endorsed function.
type tool struct {
	name, bundle, identity string
	authorsWords           string // empty unless the caller asked for them
	function               *cordon.Function
	notice                 func(string, ...any)
	// alone, if it is not nil, is held for a call. Calls of one function form the loop
	// that full timing pads for. Those of different functions do not wait for each
	// other, or one's running time would show in the other's requests.
	alone chan struct{}
}

// Serve speaks the protocol on stdin and stdout until the client leaves or ctx
// ends. A function that cannot be offered is left out, with a notice. sandbox may be nil.
// Only with descriptions does the agent see any sentence of an author's.
func Serve(ctx context.Context, bundles []*cordon.Bundle, opts cordon.Options, descriptions bool, sandbox *Sandbox, notice func(string, ...any)) (err error) {
	tools, problems := open(bundles, opts, descriptions, notice)
	for _, t := range tools {
		defer t.function.Close()
	}
	if len(tools) == 0 && sandbox == nil {
		return errors.Join(append(problems, fault.Invalid("there is no function to offer"))...)
	}
	for _, problem := range problems {
		notice("%v", problem)
	}
	self := &sdk.Implementation{Name: "cordon"}
	if info, ok := debug.ReadBuildInfo(); ok {
		self.Version = info.Main.Version
	}
	server := sdk.NewServer(self, &sdk.ServerOptions{Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
	var taken []string
	if sandbox != nil {
		serving, end := context.WithCancel(ctx)
		defer end()
		m, problem := mind(serving, *sandbox, notice)
		if problem != nil {
			return problem
		}
		defer func() {
			end()
			err = errors.Join(err, m.stop())
		}()
		taken = m.addTools(server)
	}
	byName := map[string]*tool{}
	for i, name := range names(tools, taken) {
		t := tools[i]
		byName[name] = t
		server.AddTool(t.definition(name), t.handler(ctx))
	}
	server.AddReceivingMiddleware(hideRevoked(byName))
	notice("Serving %s on stdin and stdout. Results go to the agent, and so to its model provider.", text.Count(len(tools)+len(taken), "tool"))
	if err := server.Run(ctx, &sdk.StdioTransport{}); err != nil && ctx.Err() == nil {
		return fmt.Errorf("the session with the MCP client broke: %w", err)
	}
	return nil
}

// open returns the functions that can be offered, and why any other cannot.
func open(bundles []*cordon.Bundle, opts cordon.Options, descriptions bool, notice func(string, ...any)) (tools []*tool, problems []error) {
	seen := map[string]bool{}
	opts.Ungated = true
	for _, b := range bundles {
		report, err := b.Inspect()
		if err != nil {
			problems = append(problems, err)
		} else if seen[report.Identity] {
			continue
		}
		seen[report.Identity] = true
		for _, name := range slices.Sorted(maps.Keys(report.Functions)) {
			if f, alone, err := prepare(b, name, opts, report.Parallel); err != nil {
				problems = append(problems, fmt.Errorf("leaving out %s of %s: %w", name, report.Name, err))
			} else {
				t := &tool{name, report.Name, report.Identity, "", f, notice, alone}
				if descriptions {
					t.authorsWords = authorsWords(report, name)
				}
				tools = append(tools, t)
			}
		}
	}
	return tools, problems
}

// prepare has a function take turns if it can. Any other is padded as if another call followed, since an agent calls in a loop.
func prepare(b *cordon.Bundle, name string, opts cordon.Options, parallel bool) (f *cordon.Function, alone chan struct{}, err error) {
	if opts.Timing == "" && !parallel {
		opts.Timing = string(engine.Full)
	}
	if f, err = b.Prepare(name, opts); err != nil {
		return nil, nil, err
	}
	switch timing := engine.Timing(f.Describe().Timing); {
	case timing == engine.Turns || timing == engine.Open && parallel:
		return f, nil, nil
	case opts.Timing == "":
		f.Close()
		return prepare(b, name, opts, false)
	}
	return f, make(chan struct{}, 1), nil
}

// hideRevoked keeps the list of tools true. It is each call's own check that enforces a revocation.
func hideRevoked(tools map[string]*tool) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			result, err := next(ctx, method, req)
			if list, ok := result.(*sdk.ListToolsResult); ok && list != nil {
				list.Tools = slices.DeleteFunc(list.Tools, func(t *sdk.Tool) bool { return tools[t.Name] != nil && tools[t.Name].function.Check() != nil })
			}
			return result, err
		}
	}
}

// handler keeps JSON as bytes throughout. The SDK's typed tools would round 64-bit integers.
func (t *tool) handler(serving context.Context) sdk.ToolHandler {
	return func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		ctx, end := attend(ctx, serving, req)
		defer end()
		return reply(t.call(ctx, req.Params.Arguments)), nil
	}
}

// attend returns the context of one call, which ends with the server too, and reports its progress until end.
func attend(ctx, serving context.Context, req *sdk.CallToolRequest) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch, stop := context.AfterFunc(serving, cancel), reportProgress(ctx, req)
	return ctx, func() {
		stop()
		unwatch()
		cancel()
	}
}

func reply(result json.RawMessage, err error) *sdk.CallToolResult {
	if err != nil {
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: text.Escape(err.Error())}}}
	}
	return &sdk.CallToolResult{StructuredContent: result, Content: []sdk.Content{&sdk.TextContent{Text: string(result)}}}
}

func (t *tool) call(ctx context.Context, arguments []byte) (json.RawMessage, error) {
	if t.alone != nil {
		select {
		case t.alone <- struct{}{}:
			defer func() { <-t.alone }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = []byte("{}")
	}
	result, _, err := t.function.Call(ctx, arguments)
	if errors.Is(err, cordon.ErrUnlogged) { // the agent is told nothing of the caller's state
		t.notice("cordon: warning: %v", err)
	} else if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if err := text.WriteJSON(&out, fmt.Appendf(nil, `{"result":%s}`, result)); err != nil {
		return nil, err
	}
	if out.Len() > maxResult {
		return nil, fmt.Errorf("the function ran, but its result of %s is past the limit of %s for a tool; use cordon call", text.Size(int64(out.Len())), text.Size(maxResult))
	}
	return bytes.TrimSpace(out.Bytes()), nil
}
