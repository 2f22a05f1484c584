// Package dockerfile builds an image from a Dockerfile, which it does not trust. The host
// makes the layers of COPY and WORKDIR, unpacking nothing; each RUN is the caller's to run in a VM.
package dockerfile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/image"
)

// Config says what to build.
type Config struct {
	Dir    string            // the folder that COPY reads
	File   string            // the Dockerfile; by default the one in Dir
	Names  []string          // for the image
	Args   map[string]string // values for ARGs
	Images *image.Store
	Events event.Sink
	// Run runs a command, and if it exits 0, saves its root.
	Run func(context.Context, Command) (status int, err error)
}

// A Command is one RUN. Its user, folder and other variables are its image's.
type Command struct {
	Image, SaveAs string
	Args, Env     []string
}

// A step is an instruction that is ready to be done.
type step struct {
	instruction
	settings image.Settings              // once it is done
	do       func(context.Context) error // nil if it only changes those
}

type builder struct {
	Config
	source    *source
	variables *variables
	draft     *image.Draft
	hasCmd    bool // whether the Dockerfile has had a CMD
}

// Build builds an image and returns its digest. Unless it gets to the end, no name changes.
func Build(ctx context.Context, cfg Config) (built digest.Digest, err error) {
	for _, name := range cfg.Names {
		if err := image.CheckName(name); err != nil {
			return "", err
		}
	}
	b := &builder{Config: cfg}
	if b.source, err = openSource(cfg.Dir, cfg.File); err != nil {
		return "", err
	}
	defer b.source.root.Close()
	file, data, err := b.source.dockerfile(cfg.File)
	if err != nil {
		return "", err
	}
	all, escape, err := parse(file, data)
	if err != nil {
		return "", err
	}
	b.variables = newVariables(escape, cfg.Args)
	defer func() {
		if b.draft != nil {
			err = errors.Join(err, b.draft.Close())
		}
	}()
	steps, err := b.plan(ctx, all)
	if err != nil {
		return "", err
	}
	for i, s := range steps {
		b.Events.Routine("step %d of %d: %.200s", i+1, len(steps), s.text)
		if b.draft.Settings = s.settings; s.do != nil {
			if err := s.do(ctx); err != nil {
				return "", s.blame(err)
			}
		}
	}
	return b.draft.Finish(ctx, cfg.Names)
}

// plan gets the base, and then expands every variable and finds every source, so that a mistake costs no RUN.
func (b *builder) plan(ctx context.Context, all []instruction) (steps []step, err error) {
	var settings image.Settings
	for _, in := range all {
		s := step{instruction: in, settings: settings}
		if err := b.prepare(ctx, &s); err != nil {
			return nil, in.blame(err)
		}
		if settings = s.settings; b.draft != nil {
			steps = append(steps, s)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		if !b.variables.declared[name] {
			b.Events.Notice("warning: --build-arg %s is not used: the Dockerfile has no such ARG", name)
		}
	}
	return steps, nil
}

func (b *builder) prepare(ctx context.Context, s *step) (err error) {
	switch s.name {
	case "ARG":
		return b.variables.declare(s.words)
	case "ENV":
		err = b.variables.assign(s.words)
		s.settings.Env = b.variables.env
		return err
	case "RUN":
		s.do = b.run(s.command(), b.variables.forRun())
		return nil
	case "CMD":
		s.settings.Cmd, b.hasCmd = s.command(), true
		return nil
	case "ENTRYPOINT":
		if s.settings.Entrypoint = s.command(); !b.hasCmd { // the base's was for its own Entrypoint
			s.settings.Cmd = nil
		}
		return nil
	}
	words, err := b.variables.expand(s.words...)
	if err != nil {
		return err
	}
	if slices.Contains(words, "") {
		return fault.Invalid("one of its words is empty, once variables are replaced")
	}
	switch s.name {
	case "FROM":
		if words[0] == "scratch" {
			words[0] = ""
		}
		if b.draft, err = b.Images.Draft(ctx, words[0]); err == nil {
			s.settings = b.draft.Settings
			b.variables.begin(s.settings.Env)
		}
	case "USER":
		s.settings.User = words[0]
	case "WORKDIR":
		s.settings.Dir = within(s.settings.Dir, words[0])
		s.do = (&copying{builder: b, to: s.settings.Dir, toFolder: true, owner: s.settings.User}).do
	case "COPY":
		s.do, err = b.copy(s, words)
	}
	return err
}

// within returns the absolute path of name, for one who is in dir.
func within(dir, name string) string {
	if path.IsAbs(name) {
		dir = ""
	}
	return path.Join("/", dir, name)
}

func (b *builder) run(args []string, variables map[string]string) func(context.Context) error {
	return func(ctx context.Context) error {
		c := Command{Args: args}
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			c.Env = append(c.Env, name+"="+variables[name])
		}
		return b.draft.Run(ctx, func(on digest.Digest, saveAs string) error {
			c.Image, c.SaveAs = string(on), saveAs
			status, err := b.Run(ctx, c)
			if status != 0 {
				return cmp.Or(err, fault.Failed("the command exited with status %d", status))
			}
			return err
		})
	}
}
