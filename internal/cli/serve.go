package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/serve"
	"example.com/cordon/internal/text"
)

type serveFlags struct {
	serve.Config
	templates                  templateFlags
	listen, cert, key, maxBody string
	untilStdinCloses           bool
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve [BUNDLE...]",
		Short: "Offer endorsed functions to any program, over HTTP",
		Long: `POST a function's input to /v1/call/BUNDLE/FUNCTION; /openapi.json describes them all.
A request needs the token in $CORDON_TOKEN, which is made and shown if it is not set.
The client chooses a function and its input; all else is fixed here.
With --profile, E2B's SDKs can create sandboxes: set E2B_API_URL and E2B_SANDBOX_URL
to this server, and E2B_API_KEY to the token.`,
		Example: `  cordon serve shipping.cordon
  cordon serve shipping.cordon --listen unix:/run/user/1000/cordon.sock
  cordon serve --profile agent --warm 2`,
		RunE: action(f.serve),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8470", "listen on `ADDRESS`: HOST:PORT (0 for any port) or unix:PATH")
	flags.StringVar(&f.cert, "tls-cert", "", "speak TLS with the certificates in `FILE`, as any address but loopback must")
	flags.StringVar(&f.key, "tls-key", "", "the certificate's private key, in `FILE`")
	flags.StringVar(&f.maxBody, "max-body", "", "refuse a call whose body is past `SIZE` (default 32MiB)")
	flags.IntVar(&f.MaxCalls, "max-calls", 0, "answer 429 while `N` calls run or wait (default 128 for each processor)")
	flags.DurationVar(&f.MaxWait, "max-wait", 0, "answer 429 to a call that has waited `TIME` for room (default 30s)")
	flags.BoolVar(&f.untilStdinCloses, "until-stdin-closes", false, "drain and exit when stdin closes, as it does when the parent dies")
	flags.DurationVar(&f.Options.Deadline, "deadline", 0, "leave out a function unless every step's limit and grace fit in `TIME`")
	flags.StringVar(&f.Options.Timing, "timing", "", "`MODE`: turns (the default of a parallel contract), padded (of any other), full (if clients call in a loop) or open (hides nothing)")
	flags.IntVar(&f.Options.Jobs, "jobs", 0, "run up to `N` elements of an each at once (default 4)")
	f.templates.add(flags)
	addEgressFlags(flags, &f.Options)
	addVMFlags(flags, &f.Options)
	return cmd
}

func (f *serveFlags) serve(ctx context.Context, h *host.Host, paths []string) (err error) {
	if _, err := engine.ParseTiming(f.Options.Timing); err != nil {
		return err
	}
	if f.maxBody != "" {
		if f.MaxBody, err = text.ParseSize(f.maxBody); err != nil {
			return fault.Invalid("--max-body: %w", err)
		}
	}
	f.Token = os.Getenv("CORDON_TOKEN")
	os.Unsetenv("CORDON_TOKEN") // no child needs it
	madeToken := f.Token == ""
	if madeToken {
		f.Token = serve.NewToken()
	} else if len(f.Token) < 16 {
		say("warning: $CORDON_TOKEN is short enough to guess; unset it, and one is made")
	}
	cfg := config
	cfg.Events = func(e event.Event) {
		if e.Kind != event.Routine && e.Kind != event.Wait { // which would be a line for each call
			show(e)
		}
	}
	for _, path := range paths {
		b, err := cordon.Open(path, cfg)
		if err != nil {
			return err
		}
		f.Bundles = append(f.Bundles, b)
	}
	f.Notice, f.Private = say, []string{h.Scratch(), h.Cache.Dir(), h.Home}
	server, err := serve.New(f.Config)
	if err != nil {
		return err
	}
	defer server.Close()
	listener, err := serve.Listen(f.listen, f.cert, f.key)
	if err != nil {
		return err
	}
	defer listener.Close()
	sandboxes, err := f.templates.start(ctx, h, cfg)
	if err != nil {
		return err
	}
	if sandboxes != nil {
		defer sandboxes.Close()
		server.Mount(sandboxes.Control(), sandboxes.Data())
	}

	ctx, drain := context.WithCancel(ctx)
	defer drain()
	if f.untilStdinCloses {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			drain()
		}()
	}
	if madeToken {
		say("CORDON_TOKEN=%s", f.Token)
	}
	fmt.Println("listening on", text.Escape(listener.URL))
	return server.Serve(ctx, listener)
}
