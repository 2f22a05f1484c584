//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/testbin"
)

func TestMCP(t *testing.T) { runScripts(t, "testdata/mcp") }

func init() {
	// agent-start connects the SDK's client to cordon mcp, whose stderr goes to mcp.log.
	define("agent-start ARG...", func(ts *testscript.TestScript, args []string) {
		cmd := exec.Command(filepath.Join(testbin.Bin(ts.Value(testKey{}).(*testing.T)), "cordon"), append([]string{"mcp"}, args...)...)
		log, err := os.Create(ts.MkAbs("mcp.log"))
		ts.Check(err)
		defer log.Close()
		cmd.Dir, cmd.Stderr = ts.MkAbs("."), log
		cmd.Env = []string{"CORDON_HOME=" + ts.Getenv("CORDON_HOME"), "CORDON_CACHE=" + ts.Getenv("CORDON_CACHE"), "PATH=" + ts.Getenv("PATH")}
		options := &sdk.ClientOptions{ProgressNotificationHandler: func(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
			if cancel, ok := watchers.Load(req.Session); ok {
				p := req.Params
				cancel.(context.CancelCauseFunc)(fmt.Errorf("%v %v %v %s", p.ProgressToken, p.Progress, p.Total, p.Message))
			}
		}}
		session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, options).Connect(context.Background(), &sdk.CommandTransport{Command: cmd}, nil)
		ts.Check(err)
		agents.Store(ts, session)
		servers.Store(ts, cmd.Process)
		ts.Defer(func() { _ = session.Close() })
	})

	// agent-stop hangs up, and requires a clean exit.
	define("agent-stop", func(ts *testscript.TestScript, _ []string) { ts.Check(agentOf(ts).Close()) })

	// agent-kill ends the server with SIGKILL.
	define("agent-kill", func(ts *testscript.TestScript, _ []string) {
		server, _ := servers.Load(ts)
		ts.Check(server.(*os.Process).Kill())
	})

	// agent-list prints each tool's name and description on a line.
	define("agent-list", func(ts *testscript.TestScript, _ []string) {
		out := ts.Stdout()
		for tool, err := range agentOf(ts).Tools(context.Background(), nil) {
			ts.Check(err)
			fmt.Fprintf(out, "%s: %s\n", tool.Name, strings.ReplaceAll(tool.Description, "\n", " "))
		}
	})

	// agent-progress calls a tool until its first progress notification, and prints that.
	define("agent-progress TOOL JSON", func(ts *testscript.TestScript, args []string) {
		ctx, cancel := context.WithCancelCause(context.Background())
		defer cancel(nil)
		watchers.Store(agentOf(ts), cancel)
		params := &sdk.CallToolParams{Name: args[0], Arguments: json.RawMessage(args[1])}
		params.SetProgressToken("mine")
		_, _ = agentOf(ts).CallTool(ctx, params) // it is cancelled
		fmt.Fprintln(ts.Stdout(), context.Cause(ctx))
	})

	// agent-call calls a tool with each input at once, and prints the answers in order.
	define("agent-call TOOL JSON...", func(ts *testscript.TestScript, args []string) {
		session, answers := agentOf(ts), make([]string, len(args)-1)
		var group errgroup.Group
		for i, input := range args[1:] {
			group.Go(func() error {
				result, err := session.CallTool(context.Background(), &sdk.CallToolParams{Name: args[0], Arguments: json.RawMessage(input)})
				if err != nil {
					return err
				}
				if answers[i] = result.Content[0].(*sdk.TextContent).Text; result.IsError {
					answers[i] = "error: " + answers[i]
				} else if result.StructuredContent == nil {
					return errors.New("no structured content")
				}
				return nil
			})
		}
		ts.Check(group.Wait())
		fmt.Fprintln(ts.Stdout(), strings.Join(answers, "\n"))
	})
}

var (
	agents   sync.Map // each script's session
	servers  sync.Map // and its process
	watchers sync.Map // by session, what ends its agent-progress
)

func agentOf(ts *testscript.TestScript) *sdk.ClientSession {
	session, _ := agents.Load(ts)
	return session.(*sdk.ClientSession)
}
