package seal

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
)

var update = flag.Bool("update", false, "rewrite testdata/certificates.txt")

// Certificates go into receipts, so each claim and its basis is fixed here.
func TestWhatCertificatesClaim(t *testing.T) {
	var got strings.Builder
	write := func(title string, c *Certificate, err error) {
		if err != nil {
			t.Fatalf("%s: %v", title, err)
		}
		fmt.Fprintln(&got, title)
		for _, l := range c.Lines() {
			fmt.Fprintf(&got, "\t%-8s  %s: %s\n", l.Basis, l.Claim, l.Detail)
		}
	}

	s := planned()
	s.code.Wasm, s.code.Native = "WASM", "NATIVE"
	c, err := s.certify()
	write("a program", c, err)

	s.found.Landlock, s.found.Threads = 0, uncounted
	c, err = s.certify()
	write("a program on an old kernel", c, err)

	confined, err := Executor(ExecutorPlan{OS: "windows"}, ExecutorEvidence{PID: 7})
	if err != nil {
		t.Fatal(err)
	}
	export := Export{Name: "f"}
	c, err = Component(confined, s.code, s.loaded, export, ComponentEvidence{export, []string{"wasi:io/poll@0.2.3", "wasi:io/error@0.2.3"}})
	write("a component on Windows", c, err)

	// Words stand for the digests, which differ with each recording.
	for _, vm := range []struct {
		name          string
		template, pin digest.Digest
	}{{name: restoredVM, template: "TEMPLATE"}, {name: kvmVM, pin: "PIN"}} {
		r := recorded(t, vm.name)
		r.Plan.Template, r.Plan.Pin, r.Plan.ExeDigest, r.Plan.Disks[1].Digest = vm.template, vm.pin, vm.pin, "ROOT"
		r.Plan.Kernel, r.Found.Kernel, r.Plan.Agent, r.Found.Agent = "KERNEL", "KERNEL", "AGENT", "AGENT"
		c, err = QEMU(r.Plan, r.Found)
		write("a VM: "+vm.name, c, err)
	}

	const golden = "testdata/certificates.txt"
	if *update {
		err = os.WriteFile(golden, []byte(got.String()), 0o644)
	}
	if want, readErr := os.ReadFile(golden); cmp.Or(err, readErr) != nil || string(want) != got.String() {
		t.Errorf("the claims differ from %s (%v):\n%s", golden, cmp.Or(err, readErr), &got)
	}
}

func TestADriftIsNamedOnce(t *testing.T) {
	s := planned()
	s.found.Threads[0].NoNewPrivs, s.found.Threads[1].NoNewPrivs = false, false
	if _, err := s.certify(); strings.Count(fmt.Sprint(err), "may gain privileges") != 1 {
		t.Errorf("got %v", err)
	}
}
