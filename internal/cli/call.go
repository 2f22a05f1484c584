package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

type callFlags struct {
	cordon.Options
	input   string
	files   []string
	batch   batchFlags
	receipt receiptFlags
}

func callCommand() *cobra.Command {
	var f callFlags
	cmd := &cobra.Command{
		Use:   "call BUNDLE FUNCTION",
		Short: "Run a function of an endorsed bundle",
		Long:  "The input is a JSON object of the function's parameters. The result is printed as JSON.",
		Example: `  cordon call shipping.cordon quote --input order.json
  echo '{"name": "Ada"}' | cordon call hello.cordon greet --input -`,
		Args: arguments(2, 2),
	}
	cmd.RunE = action(func(ctx context.Context, _ *host.Host, args []string) error {
		if cmd.Flags().Changed("deadline") && f.Deadline == 0 {
			f.Deadline = 1 // no time at all is not the default
		}
		return f.call(ctx, args[0], args[1])
	})
	flags := cmd.Flags()
	flags.StringVar(&f.input, "input", "", "read the input from `FILE`, or - for stdin")
	flags.DurationVar(&f.Deadline, "deadline", 0, "refuse unless every step's limit and grace fit in `TIME`")
	flags.StringVar(&f.Timing, "timing", "", "`MODE`: turns (the default of a parallel contract), padded (of any other), full (if you call in a loop) or open (hides nothing)")
	flags.IntVar(&f.Jobs, "jobs", 0, "run up to `N` rows, or elements of an each, at once (default 4)")
	flags.StringArrayVar(&f.files, "file", nil, "give a parameter of type file or dir: `NAME=PATH`")
	f.batch.add(flags)
	addFileFlags(flags, &f.Options)
	addEgressFlags(flags, &f.Options)
	addVMFlags(flags, &f.Options)
	addGateFlags(flags, &f.Options)
	f.receipt.add(flags)
	return cmd
}

func addFileFlags(flags *pflag.FlagSet, opts *cordon.Options) {
	flags.StringVar(&opts.Out, "out", "", "deliver the result's files to `DIR`, overwriting nothing")
	addFilterFlags(flags, &opts.Include, &opts.Exclude)
}

func addFilterFlags(flags *pflag.FlagSet, include, exclude *[]string) {
	flags.StringArrayVar(include, "include", nil, "let in a path that looks like a secret: `PATTERN`")
	flags.StringArrayVar(exclude, "exclude", nil, "leave paths out of folders: `PATTERN`")
}

func addEgressFlags(flags *pflag.FlagSet, cfg *cordon.Options) {
	flags.StringArrayVar(&cfg.Routes, "route", nil, "send a service's requests elsewhere: `SERVICE_URL=TARGET_URL`")
	flags.StringArrayVar(&cfg.CAFiles, "ca", nil, "also trust the root certificates in `FILE`")
	flags.StringVar(&cfg.Proxy, "proxy", "", "reach services through the proxy at `URL`")
	flags.StringArrayVar(&cfg.Secrets, "secret", nil, "let requests to HOST carry your $NAME, which the task never sees: `NAME@HOST`")
	flags.StringArrayVar(&cfg.OAuth, "oauth", nil, "give requests to HOST a token, for $CORDON_OAUTH_CLIENT_ID and $CORDON_OAUTH_CLIENT_SECRET: `HOST=TOKEN_URL`")
	flags.IntVar(&cfg.Retry, "retry", 0, "repeat a request up to `N` times after a 429 or 503, within its step's time limit")
}

func (f *callFlags) call(ctx context.Context, path, function string) error {
	if err := f.checkBatch(); err != nil {
		return err
	}
	cfg := config
	cfg.Events, f.AnyFile = withProgress(), true
	b, err := cordon.Open(path, cfg)
	if err != nil {
		return err
	}
	caller, err := b.Prepare(function, f.Options)
	if err != nil {
		return err
	}
	defer caller.Close()
	if err := f.receipt.check(path, f.input, f.batch.each); err != nil {
		return err
	}
	if f.batch.each != "" {
		return f.callEach(ctx, caller)
	}
	input, err := readInput(ctx, f.input)
	if err != nil {
		return err
	}
	if input, err = withFiles(input, f.files, caller); err != nil {
		return err
	}
	result, r, err := caller.Call(ctx, input)
	unsaved := f.receipt.write(r) // first, since stdout may block
	if result != nil {
		err = errors.Join(text.WriteJSON(results(ctx), result), err)
	} else if f.input == "" && f.files == nil && errors.Is(err, fault.ErrInvalid) {
		err = fault.Invalid("%w; pass the input as JSON with --input FILE, or --input - for stdin", err)
	}
	return errors.Join(err, unsaved)
}

// withFiles adds each NAME=PATH to the JSON object in input.
func withFiles(input []byte, given []string, function *cordon.Function) ([]byte, error) {
	for _, file := range given {
		name, path, ok := strings.Cut(file, "=")
		params := function.Describe().FileParams
		if !ok || !slices.Contains(params, name) {
			return nil, fault.Invalid("--file %s: write NAME=PATH, for a parameter of type file or dir%s", file, text.Suggest(name, params))
		}
		rest, isObject := bytes.CutPrefix(bytes.TrimSpace(input), []byte("{"))
		member, err := json.Marshal(map[string]string{name: path})
		if err != nil || !isObject {
			return nil, fault.Invalid("the input must be a JSON object")
		}
		if member[len(member)-1] = ','; bytes.HasPrefix(bytes.TrimSpace(rest), []byte("}")) {
			member = member[:len(member)-1]
		}
		input = slices.Concat(member, rest)
	}
	return input, nil
}

func readInput(ctx context.Context, path string) ([]byte, error) {
	if path == "" {
		return []byte("{}"), nil
	}
	name, r, err := openInput(ctx, path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	input, err := text.Read(name, r, value.MaxSize)
	return input, inputError(ctx, err)
}
