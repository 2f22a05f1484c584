package cordon

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/keeper"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/run"
)

// This file turns a Command into a sandbox's record, and the record into a Command at each start.

// proxyPassword is the variable that a sandbox reads its proxy's password from.
const proxyPassword = "CORDON_PROXY_PASSWORD"

func (c *Command) checkLasting() error {
	proxy, _ := url.Parse(c.Proxy) // whose flaws the start reports
	switch {
	case c.Screen || c.Tier != nil && policy.Tier(*c.Tier).Quarantined():
		return fault.Refused("a sandbox is tier 0 or 1, and is not screened: the others have no live channel, so use cordon run")
	case len(c.Args) > 0 || c.Stdin != nil || c.Terminal != nil || c.Interactive:
		return fault.Invalid("a sandbox has no command, stdin or terminal of its own: create it, and then use cordon sandbox exec")
	case c.Out != "":
		return fault.Invalid("a sandbox has no --out: copy files from it with cordon sandbox cp")
	case c.SaveImage != "":
		return fault.Invalid("a sandbox has no --save-image: fork it, or use cordon run")
	case strings.Contains(c.Proxy, "@") && (proxy == nil || proxy.User == nil), // a password that cannot be told apart
		proxy != nil && proxy.User != nil && proxy.User.String() != url.User(proxy.User.Username()).String():
		return fault.Invalid("a sandbox stores no secret: leave the password out of --proxy, and set $%s at each start", proxyPassword)
	}
	return nil
}

// record returns the record of a sandbox with these settings, but for the image's digest.
func (c *Command) record(opts SandboxOptions) (*lasting.Record, error) {
	if opts.Idle < 0 || c.MaxRequests < 0 {
		return nil, fault.Invalid("--idle and --max-requests cannot be negative")
	}
	_, err := c.request()
	if err = cmp.Or(c.checkLasting(), err); err != nil {
		return nil, err
	}
	absolute := func(path string) string { // for starts from another folder
		if path != "" && err == nil {
			path, err = filepath.Abs(path)
		}
		return path
	}
	r := lasting.NewRecord(lasting.Settings{
		Image: c.Image, Inputs: c.Inputs, Work: c.Work, Root: absolute(c.Root), Include: c.Include, Exclude: c.Exclude,
		Env: c.Env, User: c.User, Dir: c.Dir, Tier: *cmp.Or(c.Tier, new(int(policy.Networked))),
		Memory: c.Memory, Disk: cmp.Or(c.Disk, contract.DefaultDisk), CPUs: c.CPUs, Timeout: c.Timeout, Idle: opts.Idle, MaxRequests: c.MaxRequests,
		Routes: c.Routes, Proxy: c.Proxy, Secrets: c.Secrets, OAuth: c.OAuth, Retry: c.Retry, Accel: c.Accel, Kernel: absolute(c.Kernel), QEMUPin: c.QEMUPin,
	})
	if r.From = absolute("."); c.Root == "" {
		r.Settings.Work = absolute(c.Work)
	}
	for _, path := range c.CAFiles {
		r.Settings.CAFiles = append(r.Settings.CAFiles, absolute(path))
	}
	for _, typed := range opts.Ports {
		port, problem := lasting.ParsePort(typed)
		r.Ports, err = append(r.Ports, port), cmp.Or(err, problem)
	}
	if err = cmp.Or(err, allow(r, c.AllowHosts)); err != nil {
		return nil, err
	}
	r.Given = given(r, opts.Ports)
	return r, nil
}

func (s *Sandbox) newRecord(ctx context.Context, c Command, opts SandboxOptions) (*lasting.Record, error) {
	r, err := c.record(opts)
	if err != nil {
		return nil, err
	}
	request, _ := c.request() // which record has checked
	if r.Settings.Pinned, err = s.host.Images(s.host.Events).Resolve(ctx, c.Image); err != nil {
		return nil, err
	}
	_, err = s.pipeline().plan(ctx, r, request) // with every option, so that none is dropped in silence
	return r, err
}

// A pipeline plans and runs a sandbox as the Command that its record describes.
type pipeline struct {
	host *host.Host
	keeper.Orders
}

func (s *Sandbox) pipeline() pipeline { return pipeline{s.host, s.keeper.Orders} }

func (p pipeline) command(r *lasting.Record) *Command {
	s := r.Settings
	c := &Command{
		Args: []string{"sandbox"}, Image: s.Pinned, Inputs: s.Inputs, Work: s.Work, Env: s.Env, User: s.User, Dir: s.Dir,
		Tier: new(int(policy.Offline)), Memory: s.Memory, Disk: s.Disk, CPUs: s.CPUs,
		Options: Options{Root: s.Root, Include: s.Include, Exclude: s.Exclude, Accel: s.Accel, Kernel: s.Kernel, QEMUPin: s.QEMUPin, lasting: r.Salt},
	}
	if r.Input != "" { // its files have gone in, and the data disks that remain were allowed then
		c.Root = ""
	}
	if p.Visit {
		return c
	}
	c.Tier, c.AllowHosts, c.Timeout = &s.Tier, r.Hosts, s.Timeout
	c.Routes, c.CAFiles, c.Proxy, c.Secrets, c.OAuth, c.Retry = s.Routes, s.CAFiles, s.Proxy, s.Secrets, s.OAuth, s.Retry
	if proxy, err := url.Parse(s.Proxy); err == nil && proxy.User != nil {
		proxy.User = url.UserPassword(proxy.User.Username(), os.Getenv(proxyPassword))
		c.Proxy = proxy.String()
	}
	return c
}

func (p pipeline) Plan(ctx context.Context, r *lasting.Record) (plan.Plan, error) {
	request, _ := p.command(r).request() // which has no timing to misread
	return p.plan(ctx, r, request)
}

func (p pipeline) plan(ctx context.Context, r *lasting.Record, request plan.Request) (plan.Plan, error) {
	own, err := p.command(r).prepare(ctx, p.host, new(run.Command))
	if err != nil {
		return plan.Plan{}, err
	}
	endorsed, err := p.host.Trust.Own(own)
	if err != nil {
		return plan.Plan{}, err
	}
	return plan.New(endorsed, own.Contract().Funcs()[0].Name, request, run.ThisMachine())
}

func (p pipeline) Execute(ctx context.Context, r *lasting.Record, work *run.Lasting) error {
	c := p.command(r)
	own, err := c.prepare(ctx, p.host, &work.Command)
	if err == nil {
		_, err = execute(ctx, p.host, p.Journal, own, c.Options, func(request *plan.Request) {
			request.Requests = cmp.Or(r.Settings.MaxRequests, contract.DefaultLimits(contract.VM, true).MaxRequests)
		}, work)
	}
	return withoutStep(err)
}

// Keep is the body of a sandbox's keeper, which Sandbox.Start runs as cordon sandbox keep. No other program needs it.
func Keep(ctx context.Context, orders io.Reader, report io.WriteCloser) error {
	return keeper.Keep(ctx, orders, report, func(h *host.Host, o keeper.Orders) keeper.Pipeline { return pipeline{h, o} })
}
