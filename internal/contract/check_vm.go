package contract

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

// The defaults and range of a VM task's hardware.
const (
	DefaultCPUs = 1
	DefaultDisk = 4 << 30

	maxCPUs     = 64
	minDisk     = 16 << 20
	maxDisk     = 1 << 40
	minVMMemory = 128 << 20
	maxCommand  = 128 << 10
	maxImage    = 255 + len("@sha256:") + 64
)

var imageForm = regexp.MustCompile(`^([a-z0-9][a-z0-9._:/-]*@)?sha256:[0-9a-f]+$`)

// ImageDigest returns the digest of a VM task's image, or "" for Cordon's base image.
func (t Task) ImageDigest() digest.Digest {
	return digest.Digest(t.Image[strings.LastIndex(t.Image, "@")+1:])
}

func (t Task) hasVMFields() bool {
	return len(t.Command) > 0 || t.Image != "" || t.Files != "" || t.CPUs != 0 || t.Disk != 0 || t.Tier != 0
}

func checkVM(at key, t Task, services []Service) error {
	command := strings.Join(t.Command, " ")
	_, badImage := digest.Parse(string(t.ImageDigest()))
	_, badFiles := digest.Parse(string(t.Files))
	switch {
	case t.Wasm != "" || t.Export != "":
		return at.errorf("a task has either wasm or a command, not both")
	case len(t.Command) == 0 || t.Command[0] == "":
		return at.at("command").errorf("the command is empty")
	case len(command) > maxCommand || len(t.Command) > 10_000:
		return at.at("command").errorf("the command is longer than the limit of %s or 10,000 words", text.Size(maxCommand))
	case !utf8.ValidString(command) || strings.ContainsRune(command, 0):
		return at.at("command").errorf("the command must be UTF-8 text, with no NUL")
	case t.Image != "" && (len(t.Image) > maxImage || !imageForm.MatchString(t.Image) || badImage != nil):
		return at.at("image").errorf("the image %.100q is not named by its digest", t.Image)
	case t.Files != "" && badFiles != nil:
		return at.at("files").errorf("%w", badFiles)
	case t.CPUs < 1 || t.CPUs > maxCPUs:
		return at.at("cpus").errorf("cpus must be from 1 to %d", maxCPUs)
	case t.Disk < minDisk || t.Disk > maxDisk:
		return at.at("disk").errorf("disk must be from %s to %s", text.Size(minDisk), text.Size(maxDisk))
	case t.Limits.Memory < minVMMemory:
		return at.at("memory").errorf("a VM needs at least %s of memory", text.Size(minVMMemory))
	}
	secrets := slices.ContainsFunc(services, func(s Service) bool { return len(s.Secrets) > 0 })
	if err := t.Tier.Allows(policy.Wants{Services: len(services) > 0, Secrets: secrets}); err != nil {
		return at.at("tier").errorf("%w", err)
	}
	return nil
}

// taint refuses services to a step that is fed by tier 2 or 3, and refuses such a put, since another
// function could take its value past the gate. The steps that n reads must have been through it already.
func (s *scope) taint(n *Node) error {
	n.Quarantined = n.Task.Tier.Quarantined()
	for _, p := range n.Paths() {
		if p.Root == FromStep && p.Step.Quarantined {
			if n.Quarantined = true; len(n.Services) > 0 {
				return s.at.at("steps", n.Name).errorf("it has services, so it cannot read step %q, whose value comes from tier 2 or 3", p.Step.Name)
			}
			if n.Task.Kind == Put {
				return s.at.at("steps", n.Name).errorf("it is a put, so it cannot read step %q, whose value comes from tier 2 or 3 and may leave only through quarantine", p.Step.Name)
			}
		}
	}
	return nil
}
