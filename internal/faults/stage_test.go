//go:build full && linux && amd64

package faults

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// varying matches what differs between two runs of a command, in the path of a file.
var varying = regexp.MustCompile(`[0-9a-f]{64}|\d{8}-\d{9}-\w{4}|\b(tmp|run|incoming)-\w+|\b\d{3,}`)

// A namer names the stages of one run, as in "rename home/ledger.json #1".
type namer struct {
	dir     string
	counts  map[string]int
	written map[string]bool
}

// stage returns "" for a call that is no new stage: one outside the world, a
// further write to the same file, or one of many that are alike.
func (n *namer) stage(c call) string {
	name, most := c.target, 5
	if filepath.IsAbs(c.target) {
		inside, err := filepath.Rel(n.dir, c.target)
		if err != nil || !filepath.IsLocal(inside) || inside == "stderr" || c.verb == "write" && n.written[inside] {
			return ""
		}
		n.written[inside] = n.written[inside] || c.verb == "write"
		if name, most = varying.ReplaceAllString(inside, "*"), 100; strings.HasPrefix(name, "cache/scratch") {
			parts := strings.Split(name, "/")
			name, most = strings.Join(parts[:min(len(parts), 6)], "/"), 1
		}
	}
	name = c.verb + " " + name
	if n.counts[name]++; n.counts[name] > most {
		return ""
	}
	return fmt.Sprintf("%s #%d", name, n.counts[name])
}

// A fault is something that can go wrong at a stage.
type fault struct {
	name   string
	stages *regexp.Regexp // those at which it can make a difference
	except string         // a pattern of those among them that would show nothing new
	strike func(*run, call) syscall.Errno
	// explained matches what Cordon must say if it then fails.
	explained *regexp.Regexp
}

var (
	needingSpace = regexp.MustCompile(`^(create|write|put|sync|link|rename) `)
	noSpace      = regexp.MustCompile(`no space left on device`)
)

// Killing Cordon before each change leaves, in turn, every state that its files pass through.
var killCordon = &fault{
	name:   "kill Cordon",
	stages: regexp.MustCompile(`^(create|write|put|link|rename|remove|tell|measure|end) `),
	except: `cache/scratch/\*/\*/`, // which is removed whole
	strike: func(r *run, _ call) syscall.Errno {
		r.struck = syscall.Kill(r.pid, syscall.SIGKILL) == nil
		return 0
	},
}

// Until QEMU has started, the sandbox is its jail.
var killSandbox = &fault{
	name:   "kill the sandbox",
	stages: regexp.MustCompile(`^(tell|measure|end) |^write stdout`),
	strike: func(r *run, _ call) syscall.Errno {
		r.struck = r.family.kill("cordon-wasm") || r.family.kill("qemu") || r.family.kill("bwrap")
		return 0
	},
	explained: regexp.MustCompile(`executor|QEMU|\bVM\b|sandbox|jail`),
}

// The disk under that file stays full until the command ends.
var fillDisk = &fault{
	name:   "fill the disk",
	stages: needingSpace,
	strike: func(r *run, c call) syscall.Errno {
		r.struck, r.full = true, r.diskOf(c.target)
		return syscall.ENOSPC
	},
	explained: noSpace,
}

// A disk that has room again at once shows an error that was ignored.
var failOnce = &fault{
	name:   "fail once",
	stages: needingSpace,
	strike: func(r *run, _ call) syscall.Errno {
		r.struck = true
		return syscall.ENOSPC
	},
	explained: noSpace,
}
