//go:build linux && amd64

package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/store"
)

func script(t *testing.T, name, body string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755))
	return path
}

func TestPlanRefuses(t *testing.T) {
	for words, change := range map[string]func(*Config, *machine.Hardware){
		"tier 2 has no live channel": func(_ *Config, hw *machine.Hardware) { hw.Tier = policy.Untrusted },
		"there is no tier 4":         func(_ *Config, hw *machine.Hardware) { hw.Tier = 4 },
		"of memory":                  func(_ *Config, hw *machine.Hardware) { hw.Memory = mebibyte },
		"CPUs, not 0":                func(_ *Config, hw *machine.Hardware) { hw.CPUs = 0 },
		"data disks, not 19":         func(_ *Config, hw *machine.Hardware) { hw.DataDisks = 19 },
		"needs a kernel":             func(_ *Config, hw *machine.Hardware) { hw.Boot = machine.Boot{} },
		"not the pinned":             func(c *Config, _ *machine.Hardware) { c.Pin = digest.Of(nil) },
		distro.Install(distro.QEMU):  func(c *Config, _ *machine.Hardware) { c.Binary = "no-such-qemu" },
		"QEMU 6.2 is older":          func(c *Config, _ *machine.Hardware) { c.Binary = script(t, "qemu", "echo QEMU emulator version 6.2.0") },
	} {
		config, hw := Config{}, hardware(t, true)
		change(&config, &hw)
		_, err := New(config).Plan(bounded(t), hw)
		mentions(t, err, words)
	}
}

func TestEmulationIsAnnouncedOrRefused(t *testing.T) {
	var notices []string
	b := New(Config{Notice: func(format string, args ...any) { notices = append(notices, fmt.Sprintf(format, args...)) }})
	hw := hardware(t, false)
	emulated := !must(b.Plan(bounded(t), hw))(t).(*plan).kvm
	for _, hw.Tier = range []policy.Tier{policy.Untrusted, policy.Hostile} {
		hw.AllowEmulation = false
		if _, err := b.Plan(bounded(t), hw); emulated != errors.Is(err, fault.ErrRefused) {
			t.Errorf("emulated is %t, but tier %d gives %v", emulated, hw.Tier, err)
		} else if emulated {
			mentions(t, err, "--allow-emulation")
		}
		hw.AllowEmulation = true
		must(b.Plan(bounded(t), hw))(t)
	}
	if emulated != (len(notices) == 1 && strings.Contains(notices[0], "not a security boundary")) {
		t.Errorf("emulated is %t, and the notices are %q", emulated, notices)
	}
}

func TestKVM(t *testing.T) {
	t.Parallel()
	capable := processor{Flags: " fpu vmx "}
	if why := kvmObstacle(processor{Flags: " fpu svm_lock "}, os.DevNull); why == nil || why.Fix != enableKVM {
		t.Errorf("a CPU without virtualisation gives %v", why)
	}
	if why := kvmObstacle(capable, filepath.Join(t.TempDir(), "kvm")); why == nil || !strings.Contains(why.Detail, "no such file") {
		t.Errorf("a missing device gives %v", why)
	}

	// No boot is this quick, and the next command must try again.
	p := drafted(t)
	p.config.Cache = store.OpenCache(t.TempDir())
	if why := must(p.tryKVM(bounded(t), time.Nanosecond, false))(t); why == nil || !strings.Contains(why.Detail, "--accel kvm") {
		t.Errorf("a trial that timed out gives %v", why)
	}
	trial, tries := *p, 0
	trial.kvm, trial.hardware = true, smallest(p.hardware.Boot)
	for _, afresh := range []bool{false, false, true} {
		check(t, trial.once(afresh, func() error { tries++; return nil }))
	}
	if tries != 2 {
		t.Errorf("%d trials, want one after the failure and one afresh", tries)
	}

	// Even a KVM that cannot boot can be measured.
	if kvmObstacle(capable, "/dev/kvm") == nil {
		p.kvm, p.hardware.Stream, p.hardware.Tier, p.hardware.CPUs = true, false, policy.Hostile, 2
		passes(t, created(t, p, blankDisks(t, p)), "kvm")
	}
}

func TestDoctor(t *testing.T) {
	find := func(config Config, boot *machine.Boot, name string) machine.Check {
		t.Helper()
		checks := New(config).Doctor(bounded(t), boot)
		if slices.ContainsFunc(checks, func(c machine.Check) bool { return c.OK == (c.Fix != "") }) {
			t.Errorf("each failure, and nothing else, needs a fix: %+v", checks)
		}
		return checks[slices.IndexFunc(checks, func(c machine.Check) bool { return c.Name == name })]
	}
	fails := func(c machine.Check, words string) {
		t.Helper()
		if c.OK || !strings.Contains(c.Detail+c.Fix, words) {
			t.Errorf("got %+v, want a failure with %q", c, words)
		}
	}
	boot, qemu := vmtest.Boot(t), drafted(t).qemu.path
	if c := find(Config{}, &boot, "sealed boot"); !c.OK {
		t.Errorf("got %+v", c)
	}
	fails(find(Config{}, &machine.Boot{Kernel: boot.Initramfs, Initramfs: boot.Initramfs}, "sealed boot"), "QEMU quit")
	fails(find(Config{Binary: script(t, "qemu", "echo QEMU emulator version 7.1.9")}, nil, "QEMU"), "older than 7.2")
	fails(find(Config{Pin: digest.Of(nil)}, nil, "QEMU"), "sha256sum")

	t.Setenv("PATH", filepath.Dir(script(t, "bwrap", "echo bwrap: No permissions to create new namespace; exit 1")))
	fails(find(Config{}, nil, "QEMU"), distro.Install(distro.QEMU))
	fails(find(Config{Binary: qemu}, nil, "jail"), "No permissions")
	p := must(New(Config{Binary: qemu}).draft(smallest(boot)))(t)
	_, err := p.Create(bounded(t), "", blankDisks(t, p))
	mentions(t, err, "cordon doctor", "No permissions")

	t.Setenv("PATH", t.TempDir())
	fails(find(Config{Binary: qemu}, nil, "bubblewrap"), distro.Install(distro.Bubblewrap))
}

func TestChosenAccelerator(t *testing.T) {
	p := drafted(t)
	p.cpu, p.config.Accel = processor{Flags: " vmx "}, machine.TCG
	if why := must(p.whyNoKVM(bounded(t), false))(t); why == nil {
		t.Error("tcg uses KVM")
	}
	p.cpu, p.config.Accel = processor{}, machine.KVM
	if _, err := p.whyNoKVM(bounded(t), false); !errors.Is(err, fault.ErrRefused) {
		t.Errorf("kvm falls back: %v", err)
	}
	if p.cpu.Flags = " vmx "; kvmObstacle(p.cpu, "/dev/kvm") == nil {
		p.bwrap = "no trial could start"
		if why := must(p.whyNoKVM(bounded(t), false))(t); why != nil {
			t.Errorf("kvm gives %v", why)
		}
	}
}

func TestFailedBootShowsTheConsole(t *testing.T) {
	t.Parallel()
	p := drafted(t)
	p.hardware.Boot.Initramfs = blankFile(t, filepath.Join(t.TempDir(), "initramfs"))
	p.hardware.Boot.Initramfs.Digest = must(digest.File(p.hardware.Boot.Initramfs.Name()))(t)
	_, err := p.bootBlank(bounded(t), generous)
	mentions(t, err, "the guest ended", "its console ends with:\n    [")

	guest, host := net.Pipe()
	console, booting, stop := watchConsole(t.Context(), host, time.Millisecond)
	defer stop()
	must(io.WriteString(guest, strings.Repeat("early\n", 50)+strings.Repeat("late\x1b[2J\r\n", consoleLines)))(t)
	<-booting.Done()
	guest.Close()
	err = console.explain(context.Cause(booting))
	if mentions(t, err, "no progress for 1ms", "late"); strings.Contains(err.Error(), "early") || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("got %q", err)
	}
}

func TestUntestedQEMUIsNamed(t *testing.T) {
	for release, untested := range map[string]bool{"10.2.1": false, "11.1.3": false, "11.2.0": true, "12.0.50": true} {
		p := drafted(t)
		p.qemu.path = script(t, "qemu", "echo QEMU emulator version "+release)
		_, err := p.bootBlank(bounded(t), generous)
		if fix := p.bootFix(bounded(t)); err == nil || strings.Contains(err.Error(), "newer than any") != untested ||
			strings.Contains(fix, "upgrade Cordon") != untested || strings.Contains(fix, "install") {
			t.Errorf("QEMU %s gives %v, and the advice %q", release, err, fix)
		}
	}
}

func TestJailFix(t *testing.T) {
	root := fstest.MapFS{"proc/sys/user/max_user_namespaces": {Data: []byte("0\n")}}
	if got := jailFix(root); got != "sudo sysctl user.max_user_namespaces=15000" {
		t.Error(got)
	}
	root["proc/sys/kernel/apparmor_restrict_unprivileged_userns"] = &fstest.MapFile{Data: []byte("1\n")}
	if got := jailFix(root); !strings.Contains(got, "install apparmor-profiles") || strings.Contains(got, "sysctl") {
		t.Error(got)
	}
	root[bwrapProfile[1:]] = &fstest.MapFile{}
	if got := jailFix(root); got != "sudo apparmor_parser -r "+bwrapProfile {
		t.Error(got)
	}
}

func FuzzMonitor(f *testing.F) {
	f.Add(`{"QMP":{}}` + "\r\n" + `{"event":"STOP"}` + "\n" + `{"return":{}}`)
	f.Add(strings.Repeat("{}\n", 5) + "{")
	f.Fuzz(func(t *testing.T, said string) {
		replies := make(chan json.RawMessage, 2)
		readMessages(strings.NewReader(said), func(event) {}, replies)
		close(replies)
		for reply := range replies {
			if !json.Valid(reply) {
				t.Errorf("%q is no reply", reply)
			}
		}
	})
}
