//go:build full && linux && amd64

package faults

import (
	"maps"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/trust"
)

// The scenarios of commands that start no sandbox.

var onFiles = []*fault{killCordon, fillDisk, failOnce}

// endorsements returns those in force, by identity.
func (w world) endorsements() map[string]trust.Endorsement {
	var list []trust.Endorsement
	w.decode(w.cordon("list", "--json"), &list)
	all := map[string]trust.Endorsement{}
	for _, e := range list {
		all[string(e.Identity)] = e
	}
	return all
}

// endorse moves the pin to an update.
func endorse(w world) scenario {
	old, update := w.identity("a.cordon"), w.identity("update.cordon")
	return scenario{
		args: []string{"endorse", "update.cordon", "--identity", update, "--pin"}, faults: onFiles, disks: []string{"home"},
		reaches:  []string{`put home/log/log.jsonl #2`, `rename home/endorsements/\*.json #2`},
		replaces: strings.TrimPrefix(old, "sha256:") + ".json",
		done: func(w world, _ string) bool {
			all := w.endorsements()
			switch {
			case !all[old].Active():
				w.Error("the earlier endorsement is lost")
			case all[old].Pinned && all[update].Active():
				w.Error("the pin has not moved")
			case all[update].Active() && w.logged("endorse") < 2:
				w.Error("the endorsement is not in the log")
			}
			return all[update].Pinned
		},
	}
}

// revoke ends a pin, and the update that it admitted.
func revoke(w world) scenario {
	pin := w.identity("a.cordon")
	w.cordon("call", "update.cordon", "nothing")
	args := []string{"revoke", pin}
	return scenario{
		args: args, faults: onFiles, disks: []string{"home"},
		reaches:  []string{`rename home/endorsements/\*.json #3`},
		replaces: `^home/endorsements/.*\.json`,
		done: func(w world, _ string) bool {
			all := w.endorsements()
			if len(all) < 2 && all[pin].Pinned {
				w.Error("the pin outlasted a revocation")
			}
			return len(all) == 0
		},
		again: func(w world) string {
			if len(w.endorsements()) == 0 {
				return ""
			}
			return w.cordon(args...)
		},
	}
}

const editWork = `echo two > changed; rm gone; mkdir new; echo three > new/added`

var (
	workBefore = map[string]string{"changed": "one\n", "gone": "old\n", "same": "same\n"}
	workAfter  = map[string]string{"changed": "two\n", "new/added": "three\n", "same": "same\n"}
)

func (w world) writeWork() {
	for name, content := range workBefore {
		w.write("work/"+name, content)
	}
}

func apply(w world) scenario {
	w.writeWork()
	w.cordon("run", "--work", "work", "--", "sh", "-c", editWork)
	patch := w.cordon("changes")
	runs := strings.Fields(w.cordon("changes", "--list")) // five columns, and the latest last
	return scenario{
		args: []string{"apply"}, faults: onFiles, disks: []string{"home", "work"},
		reaches:  []string{`write work/`, `rename work/new/added`, `rename home/changes/apply.done`},
		replaces: `^work/(changed|gone)$|` + runs[len(runs)-5] + `\.zip`,
		done: func(w world, _ string) bool {
			work, pending := w.files("work"), w.cordon("changes") == patch
			switch {
			case w.applying():
				return false // it is yet to be settled
			case maps.Equal(work, workAfter) && !pending:
				return true
			case !maps.Equal(work, workBefore) || !pending:
				w.Errorf("with the changes kept: %t, the folder has %q", pending, work)
			}
			return false
		},
	}
}

// prune rolls back an apply that was killed half way. So does the next run, and a full disk does not stop it.
func prune(w world) scenario {
	s := apply(w)
	w.suffer(s.args, killCordon, "rename work/new/added #1")
	halfApplied := w.save()
	if r := w.squeeze([]string{"prune"}, "home", 0); !r.succeeded() {
		w.Errorf("prune needs free space:\n%s", r.stderr)
	}
	halfApplied(w)
	w.cordon("run", "--work", "work", "--", "sh", "-c", "test -f gone && ! test -d new")
	halfApplied(w)
	return scenario{
		args: []string{"prune"}, faults: onFiles,
		reaches:  []string{`rename work/gone`, `remove home/changes/apply.idle`},
		replaces: `^work/(changed|\.)|^home/changes/apply`,
		done:     func(w world, _ string) bool { return !s.done(w, "") && !w.applying() },
	}
}

func (w world) applying() bool {
	journals, err := filepath.Glob(w.path("home/changes/apply.*"))
	w.check(err)
	return journals != nil
}

func releaseByHand(world) scenario {
	return scenario{
		args: []string{"release", "screened", "out/b"}, faults: onFiles, disks: []string{"home", "screened"},
		reaches:  []string{`rename home/releases/`, `rename screened/released-by-hand/`},
		replaces: `^home/releases/.*\.json`,
		done: func(w world, _ string) bool {
			recorded, released := strings.Contains(w.cordon("release", "screened"), "(released by hand)"), w.files("screened/released-by-hand")
			for name, content := range released {
				if !recorded || content != "ada@example.com\n" {
					w.Errorf("%s is released, as %q, and recorded: %t", name, content, recorded)
				}
			}
			return len(released) == 1
		},
	}
}

func importImage(w world) scenario {
	w.writeImage("new.tar")
	return scenario{
		args: []string{"image", "import", "new.tar", "new"}, faults: onFiles, disks: []string{"home"},
		reaches:  []string{`write home/images/blobs/`, `write cache/root/`, `rename home/images/catalog.json`},
		replaces: `^home/images/catalog.json`,
		done: func(w world, _ string) bool {
			var catalog struct {
				Images map[string]struct{ Blobs []string }
				Names  map[string]string
			}
			w.cordon("image", "list")
			w.decode(w.read("home/images/catalog.json"), &catalog)
			for _, image := range catalog.Images {
				for _, blob := range image.Blobs {
					if string(digest.Of([]byte(w.read("home/images/blobs/"+strings.TrimPrefix(blob, "sha256:"))))) != blob {
						w.Errorf("a listed image has lost %s", blob)
					}
				}
			}
			if catalog.Names["earlier"] == "" {
				w.Error("the earlier image is lost")
			}
			return catalog.Names["new"] != ""
		},
	}
}
