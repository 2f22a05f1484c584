package cordon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/keeper"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/runid"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/worktree"
)

// A Sandbox is a tier 0 or 1 VM whose disk lasts. While it runs it belongs to a keeper,
// a process of the program cordon, which outlives this one. It is safe for concurrent use.
type Sandbox struct {
	host   *host.Host
	keeper keeper.Client
}

// SandboxOptions are what a sandbox has beyond the settings of a Command.
type SandboxOptions struct {
	Ports []string      // [HOST_PORT:]PORT, to publish on 127.0.0.1
	Idle  time.Duration // stop once nothing has used it for this long
	// Tied has it stop when this process ends, whenever this Sandbox value or a Fork of it started it.
	Tied bool
}

// OpenSandbox returns the sandbox of this name. If there is none, the error is fs.ErrNotExist.
func OpenSandbox(cfg Config, name string) (*Sandbox, error) {
	s, err := cfg.sandbox(name)
	if err != nil {
		return nil, err
	}
	return s, s.keeper.Folder.Check()
}

func (cfg Config) sandbox(name string) (*Sandbox, error) {
	h, err := cfg.host()
	if err != nil {
		return nil, err
	}
	orders := keeper.Orders{Home: h.Home, Cache: h.Cache.Dir(), Bin: h.Bin, Journal: cfg.Journal}
	return (&Sandbox{h, keeper.Client{Orders: orders, Events: h.Events}}).named(name)
}

// named returns another sandbox of the same user.
func (s *Sandbox) named(name string) (_ *Sandbox, err error) {
	other := *s
	other.keeper.Name = name
	other.keeper.Folder, err = lasting.At(s.host.Home, name)
	return &other, cmp.Or(keeper.Supported, err)
}

// CreateSandbox makes a sandbox with the settings of c, which has no Args, and starts it.
// Its tier is 1 unless c says 0, and then no host can ever be allowed.
func CreateSandbox(ctx context.Context, cfg Config, name string, c Command, opts SandboxOptions) (*Sandbox, error) {
	s, err := cfg.sandbox(name)
	if err != nil {
		return nil, err
	}
	s.keeper.Tied = opts.Tied
	r, err := s.newRecord(ctx, c, opts)
	if err != nil {
		return nil, err
	}
	return s, s.make(func() error {
		if err := s.keeper.Folder.Write(r); err != nil {
			return err
		}
		return s.start(ctx, s.keeper)
	})
}

// make makes the sandbox's folder and calls fill, or leaves nothing.
func (s *Sandbox) make(fill func() error) error {
	f := s.keeper.Folder
	lock, err := f.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := f.Make(); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return errors.Join(err, f.Remove(), lock.Remove())
	}
	return nil
}

// locked calls do while no other command can start, stop or change the sandbox.
func (s *Sandbox) locked(do func(*lasting.Record) error) error {
	if err := s.keeper.Folder.Check(); err != nil { // first, since a lock leaves a file
		return err
	}
	lock, err := s.keeper.Folder.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	r, err := s.keeper.Folder.Read()
	if err != nil {
		return err
	}
	return do(r)
}

// Name returns the sandbox's name.
func (s *Sandbox) Name() string { return s.keeper.Name }

// Start seals and starts the sandbox, unless it is running. Its secrets come from this process's environment.
func (s *Sandbox) Start(ctx context.Context) error {
	return s.locked(func(*lasting.Record) error {
		if _, err := s.keeper.Status(ctx); !errors.Is(err, ErrStopped) {
			return err
		}
		return s.start(ctx, s.keeper)
	})
}

func (s *Sandbox) start(ctx context.Context, k keeper.Client) error {
	program, missing := s.host.Keeper()
	r, err := k.Folder.Read()
	if err = cmp.Or(missing, err); err == nil {
		_, err = k.Start(ctx, program, cmp.Or(r.From, "/"))
	}
	return err
}

// Stop ends the sandbox's processes, giving them 10 seconds after SIGTERM, and writes out its disk.
func (s *Sandbox) Stop(ctx context.Context) error {
	return s.locked(func(*lasting.Record) error { return s.keeper.Stop(ctx, vm.InOrder) })
}

// visit calls do with a keeper, which for a stopped sandbox runs only meanwhile, with no network.
func (s *Sandbox) visit(ctx context.Context, do func(keeper.Client) error) error {
	if _, err := s.keeper.Status(ctx); err == nil {
		return do(s.keeper)
	}
	return s.locked(func(*lasting.Record) error { return s.visitLocked(ctx, do) })
}

func (s *Sandbox) visitLocked(ctx context.Context, do func(keeper.Client) error) error {
	k := s.keeper
	if _, err := k.Status(ctx); err == nil {
		return do(k)
	}
	k.Visit = true
	if err := s.start(ctx, k); err != nil {
		return err
	}
	return errors.Join(do(k), k.Stop(context.WithoutCancel(ctx), vm.InOrder))
}

// Fork makes a new sandbox with a copy of this one's disk, settings and hosts, and starts
// it if this one is running. If only that start fails, the fork is returned with the error.
func (s *Sandbox) Fork(ctx context.Context, name string) (*Sandbox, error) {
	fork, err := s.named(name)
	if err != nil {
		return nil, err
	}
	if name == s.Name() || fork.keeper.Folder.Check() == nil { // before the locks, which two such forks would take crosswise
		return nil, cmp.Or(s.keeper.Folder.Check(), fork.keeper.Folder.Taken())
	}
	running := false
	err = s.locked(func(r *lasting.Record) error {
		return fork.make(func() (err error) {
			running, err = s.copyTo(ctx, fork.keeper.Folder, r)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	if running {
		if err := fork.Start(ctx); err != nil {
			return fork, fmt.Errorf("%s was made, and is stopped: %w", name, err)
		}
	}
	return fork, nil
}

// copyTo fills the folder of a fork, and reports whether the sandbox is running.
func (s *Sandbox) copyTo(ctx context.Context, to lasting.Folder, r *lasting.Record) (running bool, err error) {
	from := s.keeper.Folder
	if r.Input == "" {
		return false, fault.Refused("the sandbox %s has never started, so there is nothing to fork", from.Name)
	}
	var work *worktree.Lasting
	if r.Settings.Work != "" { // locked first, or the fork could count as applied what its disk does not have
		if work, err = s.host.Changes.Lasting(from.Name, from.Work()); err != nil {
			return false, err
		}
		defer work.Close()
	}
	conn, err := s.keeper.Call(wire.Freeze)
	if running = err == nil; running {
		err = vm.Frozen(ctx, conn, func() error { return vm.Fork(ctx, from.Dir, to.Dir, true) })
	} else if errors.Is(err, ErrStopped) {
		err = vm.Fork(ctx, from.Dir, to.Dir, false)
	}
	if err == nil && work != nil {
		err = work.Fork(to.Work())
	}
	if err != nil {
		return running, err
	}
	for i := range r.Ports { // or the two could not run at once
		r.Ports[i].Host, r.Ports[i].Fixed = 0, false
	}
	r.Created = time.Now().UTC().Truncate(time.Second)
	return running, to.Write(r)
}

// Remove stops and deletes the sandbox. Changes to its work folder that are neither applied nor in a
// branch are first kept as those of a run, whose ID it returns, unless discard is set.
func (s *Sandbox) Remove(ctx context.Context, discard bool) (run string, err error) {
	f := s.keeper.Folder
	if err := f.Check(); err != nil {
		return "", err
	}
	lock, err := f.Lock()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if !discard {
		r, err := f.Read()
		if err == nil && r.Settings.Work != "" && r.Input != "" {
			run, err = s.handOver(ctx, r)
		}
		if err != nil {
			return "", fmt.Errorf("the sandbox %s was not removed, since its changes could not be kept (--force discards them): %w", f.Name, err)
		}
	}
	if err := s.keeper.Stop(ctx, vm.AtOnce); ctx.Err() != nil { // any other failure is how it stopped
		return run, err
	}
	return run, cmp.Or(f.Remove(), lock.Remove())
}

func (s *Sandbox) handOver(ctx context.Context, r *lasting.Record) (run string, err error) {
	// First, or what its commands write from now on would be lost.
	if err := s.keeper.Stop(ctx, vm.InOrder); ctx.Err() != nil { // any other failure is how it stopped
		return "", cmp.Or(err, ctx.Err())
	}
	err = s.visitLocked(ctx, func(k keeper.Client) error {
		return s.report(ctx, k, r, func(work *worktree.Lasting, report worktree.Report) error {
			id := runid.New()
			kept, err := work.HandOver(ctx, report, id)
			if kept {
				run = id
			}
			return err
		})
	})
	return run, err
}

// A SandboxInfo describes a sandbox. It marshals to the JSON of cordon sandbox list --json.
type SandboxInfo struct {
	Name    string    `json:"name"`
	State   string    `json:"state"`            // "running", "stopped" or "damaged"
	Reason  string    `json:"reason,omitempty"` // for that, if nobody asked for it
	Created time.Time `json:"created,omitzero"`
	Image   string    `json:"image,omitempty"`
	Work    string    `json:"work,omitempty"`
	// Hosts are the services that it can reach, and EverAllowed all that its content may have reached.
	Hosts       []string `json:"hosts"`
	EverAllowed []string `json:"ever_allowed"`
	// While it runs, it has Ports on 127.0.0.1, a Run in the log, and a keeper with this PID.
	Ports []SandboxPort `json:"ports"`
	Run   string        `json:"run,omitempty"`
	PID   int           `json:"pid,omitempty"`
}

// A SandboxPort is a port of the Guest, and where the Host has it.
type SandboxPort struct {
	Guest int `json:"guest"`
	Host  int `json:"host"`
}

// Info describes the sandbox as it is now.
func (s *Sandbox) Info(ctx context.Context) SandboxInfo {
	info := SandboxInfo{Name: s.Name(), State: "running", Hosts: []string{}, EverAllowed: []string{}, Ports: []SandboxPort{}}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	status, err := s.keeper.Status(ctx)
	if errors.Is(err, ErrStopped) {
		info.State, info.Reason = "stopped", s.keeper.Folder.Reason()
	} else if err != nil {
		info.State, info.Reason = "damaged", "its keeper does not answer: "+err.Error()
	}
	info.Run, info.PID = status.Run, status.PID
	for _, p := range status.Ports {
		info.Ports = append(info.Ports, SandboxPort{int(p.Guest), int(p.Host)})
	}
	r, err := s.keeper.Folder.Read()
	if err != nil {
		info.State, info.Reason = "damaged", err.Error()
		return info
	}
	info.Created, info.Image, info.Work = r.Created, r.Settings.Image, r.Settings.Work
	info.Hosts, info.EverAllowed = append(info.Hosts, r.Hosts...), append(info.EverAllowed, r.Ever...)
	return info
}

// Sandboxes describes this user's sandboxes, by name.
func Sandboxes(ctx context.Context, cfg Config) ([]SandboxInfo, error) {
	h, err := cfg.host()
	if err != nil {
		return nil, err
	}
	all := []SandboxInfo{}
	for _, f := range lasting.All(h.Home) {
		s, err := cfg.sandbox(f.Name)
		if err != nil {
			return nil, err
		}
		all = append(all, s.Info(ctx))
	}
	return all, nil
}
