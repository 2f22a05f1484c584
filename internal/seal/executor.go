package seal

import (
	"fmt"
	"maps"
	"slices"

	"example.com/cordon/internal/digest"
)

// Limits are the hard resource limits of a process.
type Limits struct {
	Data     uint64 // bytes of writable private memory
	FileSize uint64 // bytes of each in-memory file
	Files    uint64 // descriptors
	Core     uint64 // bytes of a core dump
}

// An ExecutorPlan is the WebAssembly executor that the host meant to start.
type ExecutorPlan struct {
	OS     string    // as runtime.GOOS
	Exe    string    // the identity of the executable's file
	Pipes  [3]string // the kernel's names for the host's pipes to descriptors 0, 1 and 2
	Limits Limits
	// HostFilters counts the seccomp filters that any child inherits, as in a
	// container. It is -1 if there are some and the kernel does not count them.
	HostFilters int
}

// A Thread is what the kernel says of one thread.
type Thread struct {
	Seccomp      int // 2 is filter mode
	Filters      int // -1 if the kernel does not count them
	NoNewPrivs   bool
	Capabilities uint64 // effective, permitted, inheritable and ambient together
}

// ExecutorEvidence is what the host found. Outside Linux it is a PID alone.
type ExecutorEvidence struct {
	PID         int
	Exe         string
	Environment int // its size in bytes
	Descriptors map[int]string
	Threads     []Thread
	Limits      Limits
	Landlock    int // the ABI version that the child says it enforces; 0 for none
}

// A Confinement is the proof that an executor may be given untrusted bytes.
// It does not allow running them: that needs a Certificate.
type Confinement struct{ checked Certificate }

// Executor checks an executor that has seen nothing untrusted yet.
func Executor(plan ExecutorPlan, found ExecutorEvidence) (*Confinement, error) {
	var a audit
	a.require(found.PID > 0, "it has no process")
	switch plan.OS {
	case "linux":
		a.process(plan, found)
		a.descriptors(plan, found)
		a.confinedThreads("the executor's", plan.HostFilters, found.Threads)
		a.claim(Assumed, "system calls", "no files, network or new processes: the kernel does not show a filter's rules")
		a.claim(Assumed, "teardown", "killed when the host dies: the kernel does not show the parent-death signal")
	case "darwin", "windows":
		a.claim(Assumed, "confinement", "none on "+plan.OS+": only Wasmtime's sandbox and a separate process")
	default:
		a.require(false, "there is no policy for the system %q", plan.OS)
	}
	if err := a.err(); err != nil {
		return nil, err
	}
	return &Confinement{Certificate{pid: found.PID, lines: a.lines}}, nil
}

func (a *audit) process(plan ExecutorPlan, found ExecutorEvidence) {
	a.require(plan.Exe != "" && found.Exe == plan.Exe, "it runs another executable")
	a.claim(Measured, "executable", "the file that the host started")
	a.require(found.Environment == 0, "its environment is not empty")
	a.claim(Measured, "environment", "empty")
	l := plan.Limits
	a.require(l.Data > 0 && found.Limits == l, "its limits are %+v, not %+v", found.Limits, l)
	a.claim(Measured, "limits", fmt.Sprintf("%d bytes of data, %d descriptors, %d bytes of core dump", l.Data, l.Files, l.Core))
	if found.Landlock > 0 {
		a.claim(Assumed, "landlock", fmt.Sprintf("ABI %d, denying every file, as the executor reports: the kernel does not show it", found.Landlock))
	} else {
		a.claim(Assumed, "landlock", "absent from this kernel: seccomp alone denies files")
	}
}

func (a *audit) descriptors(plan ExecutorPlan, found ExecutorEvidence) {
	for fd, pipe := range plan.Pipes {
		a.require(pipe != "" && found.Descriptors[fd] == pipe, "descriptor %d is not the host's pipe", fd)
	}
	// Go's runtime opens one of each for its timers.
	spare := map[string]bool{"anon_inode:[eventpoll]": true, "anon_inode:[eventfd]": true}
	for _, fd := range slices.Sorted(maps.Keys(found.Descriptors)) {
		if name := found.Descriptors[fd]; fd >= len(plan.Pipes) {
			a.require(spare[name], "descriptor %d is open on %q", fd, name)
			delete(spare, name)
		}
	}
	a.claim(Measured, "descriptors", "three pipes to the host and the runtime's timer; no file or socket")
}

// confinedThreads checks the threads of an executor or of QEMU.
func (a *audit) confinedThreads(whose string, hostFilters int, threads []Thread) {
	a.require(len(threads) > 0, "it has no threads")
	for _, t := range threads {
		a.require(t.NoNewPrivs, "a thread may gain privileges")
		a.require(t.Capabilities == 0, "a thread has capabilities %#x", t.Capabilities)
		uncounted := t.Filters == -1 && hostFilters <= 0
		a.require(t.Seccomp == 2 && (uncounted || hostFilters >= 0 && t.Filters == hostFilters+1), "a thread lacks %s seccomp filter", whose)
	}
	a.claim(Measured, "privileges", "no capabilities, and none to be gained, on every thread")
	if hostFilters < 0 {
		a.claim(Assumed, "seccomp", "every thread is filtered, but so is the host, and this kernel does not count filters")
	} else {
		a.claim(Measured, "seccomp", "every thread has one filter more than the host")
	}
}

// A CodePlan is the code that the host meant an executor to load.
type CodePlan struct {
	Wasm   digest.Digest // the binary that the contract names
	Native digest.Digest // its compiled form, as verified on the descriptor to send from
	Size   int64         // of the compiled form
}

// CodeEvidence is what became of a CodePlan.
type CodeEvidence struct {
	Sent   int64 // bytes that the host sent
	Loaded int64 // bytes that the executor says it loaded and checked
}

// Program certifies a confined executor that has loaded a program task.
func Program(c *Confinement, plan CodePlan, found CodeEvidence) (*Certificate, error) {
	var a audit
	pid := a.code(c, plan, found)
	a.claim(Assumed, "imports", "only WASI preview 1 and cordon.http, as the executor reports")
	a.claim(Assumed, "type", "a WASI command, as the executor reports; the host checks each result")
	if err := a.err(); err != nil {
		return nil, err
	}
	return &Certificate{pid: pid, lines: a.lines}, nil
}

// code starts the audit of a loaded task, and returns its executor's process ID.
func (a *audit) code(c *Confinement, plan CodePlan, found CodeEvidence) int {
	if c == nil {
		c = new(Confinement)
	}
	a.lines = c.checked.Lines()
	a.require(c.checked.pid != 0, "its confinement was not checked")
	a.require(plan.Wasm != "" && plan.Native != "", "the plan names no code")
	a.require(found.Sent == plan.Size && found.Loaded == plan.Size,
		"it was sent %d bytes of code and loaded %d, not %d", found.Sent, found.Loaded, plan.Size)
	a.claim(Measured, "native code", fmt.Sprintf("%s, hashed on the descriptor that it was sent from", plan.Native))
	a.claim(Assumed, "binary", fmt.Sprintf("%s, hashed by the host; that this is its native code rests on the compiler and the cache", plan.Wasm))
	return c.checked.pid
}
