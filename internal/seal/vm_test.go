package seal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

// A recording is a real machine, as "go test ./internal/sandbox/vm/qemu -record" kept it.
type recording struct {
	Plan  QEMUPlan
	Found QEMUEvidence
}

// The recordings: emulated from a template at tier 0, cold under KVM at tier 3, and with blank disks and a console.
const restoredVM, kvmVM, blankVM = "7.2-restored", "7.2-kvm", "7.2-blank"

func recorded(tb testing.TB, name string) *recording {
	tb.Helper()
	data, err := os.ReadFile("testdata/qemu-" + name + ".json")
	r := new(recording)
	if err := errors.Join(err, json.Unmarshal(data, r)); err != nil {
		tb.Fatal(err)
	}
	return r
}

// editing replaces the first old in a reply.
func editing(query, old, with string) func(*recording) {
	return func(r *recording) {
		r.Found.Replies[query] = []byte(strings.Replace(string(r.Found.Replies[query]), old, with, 1))
	}
}

func listing(query, item string) func(*recording) { return editing(query, "[", "["+item) }

func withObject(kind string) func(*recording) {
	return editing("info qom-tree /", `\r\n`, `\r\n  /x (`+kind+`)\r\n`)
}

func withOptions(options ...string) func(*recording) {
	return func(r *recording) {
		r.Found.Argv = append(r.Found.Argv, options...)
		r.Plan.Argv = r.Found.Argv
	}
}

func withoutOption(option string) func(*recording) {
	return func(r *recording) {
		r.Found.Argv = slices.DeleteFunc(r.Found.Argv, func(s string) bool { return s == option })
		r.Plan.Argv = r.Found.Argv
	}
}

func withMount(m Mount) func(*recording) {
	return func(r *recording) { r.Found.Mounts = append(r.Found.Mounts, m) }
}

func withDescriptor(target string) func(*recording) {
	return func(r *recording) { r.Found.Descriptors[99] = Descriptor{Target: target} }
}

func vmRefused(t *testing.T, name, words string, change func(*recording)) (message string) {
	t.Helper()
	r := recorded(t, name)
	change(r)
	c, err := QEMU(r.Plan, r.Found)
	if c != nil || !errors.Is(err, fault.ErrRefused) || fault.CauseOf(err) != fault.Seal || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
	return fmt.Sprint(err)
}

func TestQEMURefuses(t *testing.T) {
	const tree, block, nodes = "info qom-tree /", "query-block", "query-named-block-nodes"
	for words, change := range map[string]func(*recording){
		"it has no process":          func(r *recording) { r.Found.PID = 0 },
		"tier 2 has no live channel": func(r *recording) { r.Plan.Tier, r.Plan.AllowEmulation = policy.Untrusted, true },
		"there is no tier 7":         func(r *recording) { r.Plan.Tier = 7 },
		"--allow-emulation":          func(r *recording) { r.Plan.Tier, r.Plan.Stream = policy.Hostile, false },
		"a screened VM has no live":  func(r *recording) { r.Plan.Screened = true },
		"quarantine needs KVM":       func(r *recording) { r.Plan.Tier, r.Plan.Stream = policy.Untrusted, false },
		"it runs another executable": func(r *recording) { r.Plan.Exe, r.Found.Exe = "", "" },
		"names no kernel":            func(r *recording) { r.Plan.Kernel = "" },
		"another executable":         func(r *recording) { r.Found.Exe += "1" },
		"not the pinned":             func(r *recording) { r.Plan.Pin = digest.Of(nil) },
		"QEMU 7.1 is older":          editing("query-version", `"minor":2`, `"minor":1`),
		"QEMU 6.2 is older":          editing("query-version", `"major":7`, `"major":6`),
		"another accelerator":        withDescriptor("anon_inode:kvm-vm"),
		`its state is "running"`:     editing("query-status", "paused", "running"),
		"no kernel or no agent":      func(r *recording) { r.Plan.Agent = "" },

		"not the planned one":          func(r *recording) { r.Found.Argv = append(r.Found.Argv, "-m", "1G") },
		`an unknown option ("-gdb x")`: withOptions("-gdb", "x"),
		`a share ("-virtfs x")`:        withOptions("-virtfs", "x"),
		`a snapshot ("-snapshot")`:     withOptions("-snapshot"),
		`an unknown option ("-s")`:     withOptions("-s", "-snapshot"),
		`an unknown option ("x.img")`:  withOptions("-S", "x.img"),
		"lacks the option -sandbox":    withOptions("-sandbox", "off"),
		"lacks the option -S":          withoutOption("-S"),
		"lacks the option -no-reboot":  withoutOption("-no-reboot"),
		`environment has "TOKEN"`:      func(r *recording) { r.Found.Environment = []string{"TOKEN=x"} },

		`a passthrough device (1 of "vfio-pci"`:      withObject("vfio-pci"),
		`a passthrough device (1 of "usb-host"`:      withObject("usb-host"),
		`a guest-service channel (1 of "vhost-vsock`: withObject("vhost-vsock-device"),
		`an unplanned device (1 of "novel"`:          withObject("novel"),
		`a serial port (1 of "isa-debugcon"`:         withObject("isa-debugcon"),
		`console, and disk "job" is not blank`:       func(r *recording) { r.Plan.Console = true },
		`(2 of "max-x86_64-cpu", planned 1)`:         withObject("max-x86_64-cpu"),
		`a serial port (1 of "virtserialport"`:       func(r *recording) { r.Plan.Stream = false },
		`lacks a device (0 of "microvm-machine"`:     editing(tree, "microvm-machine", "container"),
		"list of devices is unreadable":              withObject("two words"),

		"a PCI bus":                    listing("query-pci", "{}"),
		"it has a network adapter":     listing("query-rx-filter", "{}"),
		"a TPM":                        listing("query-tpm", "{}"),
		"a memory device":              listing("query-memory-devices", "{}"),
		"a disk export":                listing("query-block-exports", "{}"),
		"a block job":                  listing("query-jobs", "{}"),
		"remote display (vnc)":         editing("query-vnc", `"enabled":false`, `"enabled":true`),
		"remote display (spice)":       editing("query-spice", `"enabled":false`, `"renamed":false`),
		`a network backend ("n: user"`: editing("info network", `""`, `"n: user"`),
		`its channels are ["agent"`:    listing("query-chardev", `{"label":"agent"},`),
		"2 memory backends":            listing("query-memdev", "{},"),
		"shared memory":                editing("query-memdev", `"share":false`, `"share":true`),
		"bytes of memory, not 1":       func(r *recording) { r.Plan.Memory = 1 },

		`a loose disk ("x")`:              listing(nodes, `{"node-name":"x"},`),
		`a snapshot ("out")`:              editing(nodes, `"backing_file_depth":0`, `"backing_file_depth":1`),
		`it has a snapshot`:               editing(nodes, `"image":{`, `"image":{"snapshots":[{}],`),
		`a removable drive ("job")`:       editing(block, `"removable":false`, `"removable":true`),
		`an extra disk ("x")`:             listing(block, `{"qdev":"x"},`),
		"unplanned descriptor set (5)":    listing("query-fdsets", `{"fdset-id":5,"fds":[{"fd":0}]},`),
		"unplanned descriptor set (0)":    listing("query-fdsets", `{"fdset-id":0,"fds":[{"fd":0},{"fd":1}]},`),
		`disk "job" is missing`:           editing(block, `"node-name":"job"`, `"node-name":"in"`),
		`disk "job" is another`:           func(r *recording) { r.Plan.Disks[0].File, r.Found.Descriptors = FileID{}, nil },
		"names no disk":                   func(r *recording) { r.Plan.Disks = nil },
		`"job" is missing or not raw`:     editing(block, `"drv":"file"`, `"drv":"qcow2"`),
		`"job" is another file`:           editing(block, `"file":"/dev/fdset/0"`, `"file":"/dev/fdset/1"`),
		`"root" is another file`:          func(r *recording) { r.Plan.Disks[1].File.Inode = 1 },
		`input disk "job" is writable`:    editing(block, `"ro":true`, `"ro":false`),
		`input disk "in" is writable`:     func(r *recording) { r.Plan.Disks[2].Writable = true },
		`"scratch" is not writable`:       editing(block, `"ro":false`, `"ro":true`),
		`"out" shares its file`:           func(r *recording) { r.Plan.Disks[4].File = r.Plan.Disks[1].File },
		`input disk "root" has no digest`: func(r *recording) { r.Plan.Disks[1].Digest = "" },

		`"in" is open for writing`:        func(r *recording) { r.Found.Descriptors[99] = Descriptor{File: r.Plan.Disks[2].File, Writable: true} },
		`99 is open on "socket:[1]"`:      withDescriptor("socket:[1]"),
		`99 is open on "/dev/vfio/vfio"`:  withDescriptor("/dev/vfio/vfio"),
		`99 is open on "/dev/kvm"`:        withDescriptor("/dev/kvm"),
		`its root is "ext4"`:              func(r *recording) { r.Found.Mounts[0].Type = "ext4" },
		"0 roots":                         func(r *recording) { r.Found.Mounts = nil },
		`something else at "/usr/lib"`:    withMount(Mount{Path: "/usr/lib", ReadOnly: true}),
		`its jail shows "/usr/libexec"`:   withMount(Mount{Path: "/usr/libexec", ReadOnly: true}),
		`it can write to "/usr/lib/x"`:    withMount(Mount{Path: "/usr/lib/x"}),
		`it can write to "/dev/kvm"`:      withMount(Mount{Path: "/dev/kvm"}),
		"no threads":                      func(r *recording) { r.Found.Threads = nil },
		"may gain privileges":             func(r *recording) { r.Found.Threads[1].NoNewPrivs = false },
		"has capabilities 0x4":            func(r *recording) { r.Found.Threads[1].Capabilities = 4 },
		"lacks QEMU's seccomp":            func(r *recording) { r.Found.Threads[1].Seccomp = 0 },
		"a thread lacks QEMU's seccomp f": func(r *recording) { r.Plan.HostFilters++ },
	} {
		vmRefused(t, restoredVM, words, change)
	}
	vmRefused(t, kvmVM, "another accelerator", func(r *recording) { r.Found.Descriptors = nil })
	vmRefused(t, blankVM, `lacks a device (0 of "isa-debugcon"`, editing(tree, "isa-debugcon", "container"))
	if got := vmRefused(t, kvmVM, "it has a console", func(r *recording) { r.Plan.Console = true }); strings.Contains(got, `"out" is not blank`) {
		t.Errorf("a disk that the guest writes has no content to compare: %s", got)
	}
	vmRefused(t, blankVM, `its channels are ["console"`, func(r *recording) { r.Plan.Console = false })
	for _, kind := range []string{"acpi-ged", "acpi-ged-x86", "monitor-qmp"} {
		vmRefused(t, kvmVM, `of "`+kind+`", planned 1`, func(r *recording) { withObject(kind)(r); withObject(kind)(r) })
	}
	vmRefused(t, kvmVM, "its kernel is", func(r *recording) { r.Found.Kernel = digest.Of(nil) })
	vmRefused(t, kvmVM, "its agent is", func(r *recording) { r.Found.Agent = "" })
	vmRefused(t, kvmVM, `its state is "paused"`, editing("query-status", "prelaunch", "paused"))
	vmRefused(t, kvmVM, `it can write to "/usr/lib/x"`, withMount(Mount{Path: "/usr/lib/x"}))
	vmRefused(t, kvmVM, `99 is open on "socket:[1]"`, withDescriptor("socket:[1]"))
	vmRefused(t, kvmVM, "not as planned", func(r *recording) { *r = recording{} })
	for _, name := range JailNamespaces() {
		vmRefused(t, kvmVM, "no "+name+" namespace", func(r *recording) { r.Found.Namespaces[name] = r.Plan.HostNamespaces[name] })
		vmRefused(t, kvmVM, "no "+name+" namespace", func(r *recording) { delete(r.Found.Namespaces, name) })
		vmRefused(t, kvmVM, "no "+name+" namespace", func(r *recording) { delete(r.Plan.HostNamespaces, name) })
	}
}

func TestQEMUNeedsEveryAnswer(t *testing.T) {
	for _, query := range QEMUQueries() {
		replies := []string{"", "{}", `{"return":null}`, `{"return":7}`, `{"error":{"class":"GenericError"}}`,
			`{"return":7,"error":{"class":"CommandNotFound"}}`}
		if !slices.Contains(optionalQueries, query) {
			replies = append(replies, `{"error":{"class":"CommandNotFound"}}`)
		}
		for _, reply := range replies {
			message := vmRefused(t, kvmVM, `no usable answer to "`+query+`"`, func(r *recording) { r.Found.Replies[query] = []byte(reply) })
			if strings.Contains(message, ";") {
				t.Errorf("more was read into no answer: %s", message)
			}
		}
	}
}

func TestQEMUAccepts(t *testing.T) {
	for name, change := range map[string]func(*recording){
		"a newer version":      editing("query-version", `"minor":2,"major":7`, `"minor":0,"major":10`),
		"a new field":          editing("query-memdev", `"share"`, `"new":1,"share"`),
		"the accelerator":      withObject("tcg-accel"),
		"a build without VNC":  func(r *recording) { r.Found.Replies["query-vnc"] = []byte(`{"error":{"class":"CommandNotFound"}}`) },
		"a library's submount": withMount(Mount{Path: "/usr/lib/wsl", ReadOnly: true}),
		"channels in any order": func(r *recording) {
			r.Found.Replies["query-chardev"] = []byte(`{"return":[{"label":"stream"},{"label":"monitor"}]}`)
		},
		"its pin": func(r *recording) { r.Plan.Pin, r.Plan.ExeDigest = digest.Of(nil), digest.Of(nil) },
	} {
		r := recorded(t, restoredVM)
		change(r)
		if _, err := QEMU(r.Plan, r.Found); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEveryTestedQEMUIsAccepted(t *testing.T) {
	for _, name := range []string{blankVM, "10.0-restored", "11.1-restored"} {
		r := recorded(t, name)
		if _, err := QEMU(r.Plan, r.Found); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEmulationCanBeAccepted(t *testing.T) {
	if err := (QEMUPlan{Tier: policy.Hostile, AllowEmulation: true}).Admit(); err != nil {
		t.Error(err)
	}
}

func TestQEMUCertificate(t *testing.T) {
	for name, boot := range map[string]Basis{restoredVM: Assumed, kvmVM: Measured} {
		r := recorded(t, name)
		c, err := QEMU(r.Plan, r.Found)
		if err != nil || !c.Covers(r.Found.PID) || c.Covers(r.Found.PID+1) {
			t.Fatalf("%s: %v, %v", name, c, err)
		}
		for claim, want := range map[string]struct {
			basis Basis
			names digest.Digest
		}{
			"kernel": {boot, r.Plan.Kernel}, "agent": {boot, r.Plan.Agent}, "disk root": {Measured, r.Plan.Disks[1].Digest},
			"network": {basis: Measured}, "hypervisor": {basis: Assumed}, "system calls": {basis: Assumed}, "teardown": {basis: Assumed},
		} {
			if !slices.ContainsFunc(c.Lines(), func(l Line) bool {
				return l.Claim == claim && l.Basis == want.basis && strings.Contains(l.Detail, string(want.names))
			}) {
				t.Errorf("%s: %q is not %v", name, claim, want)
			}
		}
		for _, l := range c.Lines() {
			if strings.Contains(l.Detail, r.Plan.Disks[0].Digest.Hex()) || strings.Contains(l.Detail, r.Plan.Disks[2].Digest.Hex()) {
				t.Errorf("%s: %v names the caller's input", name, l)
			}
		}
	}
}

func FuzzQEMUReply(f *testing.F) {
	r, queries := recorded(f, restoredVM), QEMUQueries()
	for i, query := range queries {
		f.Add(uint8(i), []byte(r.Found.Replies[query]))
	}
	f.Fuzz(func(t *testing.T, i uint8, reply []byte) {
		r := recorded(t, restoredVM)
		r.Found.Replies[queries[int(i)%len(queries)]] = reply
		if c, err := QEMU(r.Plan, r.Found); (c == nil) == (err == nil) || err == nil && !json.Valid(reply) {
			t.Errorf("got %v and %v", c, err)
		}
	})
}
