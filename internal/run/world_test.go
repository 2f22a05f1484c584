package run

// These tests have stand-ins for executors and VMs, so that each mutant takes
// milliseconds. The real ones are covered end to end, in internal/e2e.

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/release/quarantine/plain"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/value"
)

var (
	input    = ct.Of(value.Record, "x", ct.String, "y", ct.String)
	fileType = &value.Type{Kind: value.File}
	dirType  = &value.Type{Kind: value.Dir}
	errChose = fault.Trap.Errorf("CHOSEN by the task")
	errHost  = errors.New("the host's trouble")
)

const xy = `{"x":"1","y":"2"}`

func reads(name, path, services string) ct.Step {
	return ct.Step{Name: name, Args: []ct.Arg{{Path: path, Type: ct.String}}, Services: services, Result: ct.String}
}

// function returns the value of its last step.
func function(steps ...ct.Step) contract.Spec {
	last := steps[len(steps)-1]
	return ct.Spec(input, ct.Arg{Path: last.Name, Type: last.Result}, steps...)
}

func oneStep() contract.Spec { return function(reads("a", "x", "")) }

func yields(t *value.Type) contract.Spec {
	a := reads("a", "x", "")
	a.Result = t
	return function(a)
}

// optional does without its step, if that fails.
func optional() contract.Spec {
	return ct.Spec(input, ct.Arg{Path: "a?", Type: ct.Option(ct.String)}, reads("a", "x", ""))
}

// twoServices has a padded step a, then b, and then c, which no service can time.
func twoServices() contract.Spec {
	return function(reads("a", "x", "one"), reads("b", "y", "two"),
		ct.Step{Name: "c", Args: []ct.Arg{{Path: "a", Type: ct.String}, {Path: "b", Type: ct.String}}, Result: ct.String})
}

func inVMs(tier policy.Tier, spec contract.Spec) contract.Spec {
	for name, t := range spec.Tasks {
		t.Kind, t.Wasm, t.Command, t.CPUs, t.Disk, t.Tier = contract.VM, "", []string{"true"}, 1, contract.DefaultDisk, tier
		spec.Tasks[name] = t
	}
	return spec
}

// A world is a host, on a false clock, with one function.
type world struct {
	*testing.T
	Config
	dir     string
	request plan.Request
	size    plan.Machine
	runner  *Runner
	tasks   map[string]*task
	ctx     context.Context
	cancel  context.CancelFunc

	// What the stand-ins for VMs do. A gate's guest is by default an honest one.
	guest, gateGuest func(context.Context, vm.Job) (vm.Result, error)
	prepareVM        func() error
	sealVM           func(vm.Job) error

	mu       sync.Mutex
	trail    []string // what the stand-ins were asked to do
	events   []event.Event
	jobs     []vm.Job
	hardware []machine.Hardware
}

// in runs a test in a new world, and then checks that the calls left nothing behind.
func in(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { live(t, test) })
}

// live is in, on the real clock.
func live(t *testing.T, test func(w *world)) {
	t.Helper()
	w := &world{T: t, dir: t.TempDir(), size: plan.Machine{Memory: 1 << 40, Descriptors: 1 << 20, Processors: 2}}
	w.ctx, w.cancel = context.WithCancel(t.Context())
	w.request = plan.Request{Timing: engine.Padded, Out: w.path("out"), Files: files.Filter{Anywhere: true}}
	var err error
	w.Host, err = host.Open(host.Config{Home: w.path("home"), Cache: w.path("cache"), Bin: w.path("bin")}, w.hear)
	w.must(err)
	w.Host.Platform, w.Host.Trust.Record = nil, func(trust.Event, trust.Endorsement) error { return nil }
	w.Network, err = egress.New(egress.Config{Resolver: nowhere{}, Dialer: nowhere{}})
	w.must(err)
	w.Machines = machines{w}
	w.guest = func(context.Context, vm.Job) (vm.Result, error) { return vm.Result{Finished: true}, nil }
	w.gateGuest = w.honestGate
	test(w)
	if w.count("reserve") != w.count("release") || w.count("seal") != w.count("unseal") {
		t.Errorf("sandboxes are left: %q", w.trail)
	}
	if left := w.glob("cache/scratch/run-*"); left != nil || w.runner != nil && !w.allFree() {
		t.Errorf("a lease is left, or %q", left)
	}
}

// nowhere is a network on which nothing can be reached.
type nowhere struct{}

func (nowhere) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return nil, errHost
}
func (nowhere) DialContext(context.Context, string, string) (net.Conn, error) { return nil, errHost }

func (w *world) must(errs ...error) {
	w.Helper()
	if err := errors.Join(errs...); err != nil {
		w.Fatal(err)
	}
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) glob(pattern string) []string {
	found, _ := filepath.Glob(w.path(pattern))
	return found
}

// put writes a file, in place of anything that was there.
func (w *world) put(path, content string) string {
	w.Helper()
	w.must(os.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	return path
}

// contents returns what is in the files that match, sorted.
func (w *world) contents(pattern string) string {
	var all []string
	for _, path := range w.glob(pattern) {
		content, _ := os.ReadFile(path)
		all = append(all, string(content))
	}
	slices.Sort(all)
	return strings.Join(all, "|")
}

func (w *world) allFree() bool {
	for _, resource := range w.runner.budget {
		if !resource.free.TryAcquire(resource.total) {
			return false
		}
		resource.free.Release(resource.total)
	}
	return true
}

func (w *world) hear(e event.Event) {
	time.Sleep(time.Nanosecond) // so that what is not flushed is missed
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
}

func (w *world) said() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lines strings.Builder
	for _, e := range w.events {
		fmt.Fprintln(&lines, e)
	}
	return lines.String()
}

func (w *world) did(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trail = append(w.trail, what)
}

func (w *world) count(prefix string) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, what := range w.trail {
		if strings.HasPrefix(what, prefix) {
			n++
		}
	}
	return n
}

// has checks that got has each of the words, and none of those that start with "!".
func (w *world) has(got any, words ...string) {
	w.Helper()
	for _, word := range words {
		if rest, not := strings.CutPrefix(word, "!"); strings.Contains(fmt.Sprint(got), rest) == not {
			w.Errorf("want %q in: %v", word, got)
		}
	}
}

func (w *world) equal(got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("got %v, want %v", got, want)
	}
}

func (w *world) is(err, class error, words ...string) {
	w.Helper()
	if w.has(err, words...); !errors.Is(err, class) {
		w.Errorf("got %v, want %v", err, class)
	}
}

// turnedAway checks that work fails with no receipt, and before any task runs.
func (w *world) turnedAway(work Work, words ...string) error {
	w.Helper()
	before := w.count("seal")
	r, err := w.execute(work)
	if w.has(err, words...); r != nil || err == nil || w.count("seal") != before {
		w.Errorf("got %+v and %v, after %q", r, err, w.trail)
	}
	return err
}

func (w *world) plan(spec contract.Spec) {
	w.Helper()
	for name := range spec.Services { // TLS would load the system's roots, which is slow
		spec.Services[name] = contract.Service{URL: "http://" + name + ".example"}
	}
	c, err := contract.New(spec)
	w.must(err)
	a, err := flow.Analyze(c)
	w.must(err)
	_, err = w.Host.Trust.Endorse(a, nil, trust.Choice{}, time.Now())
	w.must(err)
	endorsed, err := w.Host.Trust.Check(a, nil)
	w.must(err)
	w.Plan, err = plan.New(endorsed, "f", w.request, w.size)
	w.must(err)
}

func noBlob(digest.Digest) []byte { return nil }

// open makes the runner of the plan, with its real tasks.
func (w *world) open() {
	w.Helper()
	var err error
	if w.Plan.Output.Pass() == nil || w.Plan.Share.Descriptors >= 64 {
		w.addKit()
	}
	w.runner, err = New(w.Config, noBlob)
	w.must(err)
	w.runner.budget = newBudget(w.Plan.Budget)
}

// load makes the runner of a function, with a stand-in for each task.
func (w *world) load(spec contract.Spec) {
	w.Helper()
	w.plan(spec)
	w.open()
	w.tasks = map[string]*task{}
	for i, s := range w.Plan.Steps {
		if s.Store == nil {
			w.tasks[s.Name] = &task{world: w, name: s.Name}
			w.runner.tasks[i] = w.tasks[s.Name]
		}
	}
}

func (w *world) loadOwn(own contract.Own) {
	w.Helper()
	endorsed, err := w.Host.Trust.Own(own)
	w.must(err)
	w.Plan, err = plan.New(endorsed, own.Contract().Funcs()[0].Name, w.request, w.size)
	w.must(err)
	w.open()
}

func (w *world) execute(work Work) (*receipt.Receipt, error) { return w.runner.Execute(w.ctx, work) }

func (w *world) call(input string) (*receipt.Receipt, error) {
	return w.execute(&Call{Input: []byte(input)})
}

func (w *world) revoke() {
	_, err := w.Host.Trust.Revoke("test", time.Now())
	w.must(err)
}

func (w *world) audit() release.Audit {
	w.Helper()
	folder, err := release.Find(w.Host.Home, w.Plan.Out)
	w.must(err)
	return folder.Audit
}

const gateProgram = "\x7fELF of the gate"

// addKit gives the host tiny root disks, but for the parts left out, so that none is fetched.
func (w *world) addKit(without ...string) {
	var kit bytes.Buffer
	archive, parts := zip.NewWriter(&kit), map[string]digest.Digest{}
	add := func(name string, content []byte) {
		if !slices.Contains(without, name) {
			f, err := archive.CreateHeader(&zip.FileHeader{Name: name})
			w.must(err)
			_, err = f.Write(content)
			w.must(err)
		}
	}
	for _, name := range strings.Fields("linux.cbor loader.efi base.ext4 pdf.ext4 cordon-guest cordon-gate") {
		add(name, []byte(name))
		parts[name] = digest.Of([]byte(name))
	}
	index, err := json.Marshal(map[string]any{"version": 1, "arch": runtime.GOARCH, "parts": parts})
	add("kit.json", index)
	w.must(err, archive.Close())
	w.put(w.path("home/images/kit.zip"), kit.String())
	w.put(w.path("bin/cordon-gate"), gateProgram)
}

// certificate is the easiest real one to make: that of a system with nothing to measure.
var certificate = sync.OnceValue(func() *seal.Certificate {
	confined, _ := seal.Executor(seal.ExecutorPlan{OS: "darwin"}, seal.ExecutorEvidence{PID: 1})
	c, _ := seal.Program(confined, seal.CodePlan{Wasm: digest.Of(nil), Native: digest.Of(nil)}, seal.CodeEvidence{})
	return c
})

// A task stands in for the sandboxes of a step. By default it returns its first argument.
type task struct {
	*world
	name             string
	prepare, reserve func() error
	sealErr          error
	do               func(context.Context, sandbox.Job) (value.Value, error)
	space            *sandbox.Space
}

func try(f func() error) error {
	if f == nil {
		return nil
	}
	return f()
}

func (t *task) Prepare(_ context.Context, space *sandbox.Space) error {
	t.mu.Lock()
	t.space = space
	t.mu.Unlock()
	t.did("prepare " + t.name)
	return try(t.prepare)
}

func (t *task) Reserve(context.Context, *sandbox.Space, int) (sandbox.Reserved, error) {
	if err := try(t.reserve); err != nil {
		return nil, err
	}
	t.did("reserve " + t.name)
	return t, nil
}

func (t *task) Seal(_ context.Context, job sandbox.Job) (sandbox.Sealed, error) {
	if t.sealErr != nil {
		return nil, t.sealErr
	}
	t.did("seal " + t.name)
	return sealedTask{t, job}, nil
}

func (t *task) Release(context.Context) { t.did("release " + t.name) }
func (t *task) Close()                  { t.did("close " + t.name) }

func (t *task) fails(err error) {
	t.do = func(context.Context, sandbox.Job) (value.Value, error) { return nil, err }
}

// first has the task do something before it returns its first argument.
func (t *task) first(do func(context.Context, sandbox.Job)) {
	t.do = func(ctx context.Context, job sandbox.Job) (value.Value, error) {
		do(ctx, job)
		return job.Args[0], ctx.Err()
	}
}

// file makes one in scratch space, and returns its handle as JSON.
func (t *task) file(name, content string) string {
	dir, err := t.space.Folder()
	t.must(err)
	return quote(string(files.Made(t.put(filepath.Join(dir, name), content))))
}

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

func write(to io.Writer, s string) { _, _ = io.WriteString(to, s) }

type sealedTask struct {
	*task
	job sandbox.Job
}

func (sealedTask) Certificate() *seal.Certificate { return certificate() }
func (s sealedTask) Close()                       { s.did("unseal " + s.name) }

func (s sealedTask) Exec(ctx context.Context) (value.Value, error) {
	if s.do == nil {
		return s.job.Args[0], nil
	}
	return s.do(ctx, s.job)
}

type machines struct{ *world }

func (m machines) Prepare(context.Context, machine.Hardware) error { return try(m.prepareVM) }
func (m machines) Close()                                          { m.did("close the machines") }

func (m machines) Seal(_ context.Context, hardware machine.Hardware, job vm.Job) (vm.Sealed, error) {
	if m.sealVM != nil {
		if err := m.sealVM(job); err != nil {
			return nil, err
		}
	}
	m.did("seal a VM")
	m.jobs, m.hardware = append(m.jobs, job), append(m.hardware, hardware)
	return sealedVM{m.world, job}, nil
}

type sealedVM struct {
	*world
	job vm.Job
}

func (sealedVM) Certificate() *seal.Certificate { return certificate() }
func (s sealedVM) Close()                       { s.did("unseal a VM") }

func (s sealedVM) Exec(ctx context.Context) (vm.Result, error) {
	if isGate(s.job) {
		return s.gateGuest(ctx, s.job)
	}
	return s.guest(ctx, s.job)
}

func isGate(job vm.Job) bool { return job.Command[0] == "/in/gate" }

// honestGate passes, or rebuilds as text, each file that does not have the word BAD.
func (w *world) honestGate(_ context.Context, job vm.Job) (vm.Result, error) {
	var verdicts strings.Builder
	for _, source := range job.Inputs {
		if name, ok := strings.CutPrefix(source.At, "in/files/"); ok {
			if content, _ := os.ReadFile(source.Handle.Path()); !bytes.Contains(content, []byte("BAD")) {
				w.put(filepath.Join(job.OutDir, name), plain.Magic+string(plain.Text)+string(content))
				fmt.Fprintf(&verdicts, `{"name":%q,"sha256":%q,"verdict":"SAFE","error_code":"NONE","flags":[]}`+"\n", name, digest.Of(content).Hex())
			}
		}
	}
	w.put(filepath.Join(job.OutDir, "verdicts.jsonl"), verdicts.String())
	return vm.Result{Finished: true}, nil
}

// places lists what a job is given.
func places(job vm.Job) (all []string) {
	for _, source := range job.Inputs {
		all = append(all, source.At)
	}
	for _, mount := range job.Data {
		all = append(all, mount.At)
	}
	return all
}
