// Package policyfile reads policy.toml, and decides whether a bundle or a call
// keeps to it. It does no I/O of its own.
package policyfile

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
)

// A Policy is the files that apply, each of which must be kept to. Only Load
// makes one, and the zero Policy allows nothing.
type Policy struct {
	files  []*file
	loaded bool
}

// A file is one policy.toml. A rule that it does not set is nil or false.
type file struct {
	path  string
	lines map[string]int // of each key, with its tables

	timing                 []engine.Timing
	noRoutes, onlyDeclared bool
	log                    bool
	signers                *signer.Allowed
	classes                []*class
}

// Load reads the files at paths, and those that they name, with read. It passes over
// a path for which read gives fs.ErrNotExist, and refuses at any other flaw.
func Load(read func(path string) ([]byte, error), paths ...string) (Policy, error) {
	p := Policy{loaded: true}
	for _, path := range paths {
		f := &file{path: path}
		data, err := read(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = f.parse(data, read)
		}
		if err != nil {
			return Policy{}, fault.Refused("the policy cannot be read, so nothing is allowed: %s", err.Error())
		}
		p.files = append(p.files, f)
	}
	return p, nil
}

// Files returns the paths of the files that apply.
func (p Policy) Files() (paths []string) {
	for _, f := range p.files {
		paths = append(paths, f.path)
	}
	return paths
}

// Logs reports whether every run must go into the log.
func (p Policy) Logs() bool {
	return slices.ContainsFunc(p.files, func(f *file) bool { return f.log })
}

// Breaches are the ways in which something breaks a policy. Each names its rule.
type Breaches []string

// Err returns a refusal that joins the first few, or nil if there are none.
func (b Breaches) Err() error {
	const most = 20
	var all []error
	for _, breach := range b[:min(len(b), most)] {
		all = append(all, fault.Refused("%s", breach))
	}
	if len(b) > most {
		all = append(all, fault.Refused("and %d more", len(b)-most))
	}
	return errors.Join(all...)
}

func (p Policy) check(one func(*file) Breaches) (all Breaches) {
	if !p.loaded {
		return Breaches{"no policy has been read"}
	}
	for _, f := range p.files {
		all = append(all, one(f)...)
	}
	return all
}

func (f *file) breach(rule, format string, args ...any) string {
	return fmt.Sprintf("the policy's rule %s (%s:%d) is broken: %s", rule, f.path, f.line(rule), fmt.Sprintf(format, args...))
}

// Signer checks who signed a bundle. key is a fingerprint, or "" if no one did.
func (p Policy) Signer(key string, now time.Time) Breaches {
	return p.check(func(f *file) Breaches {
		if f.signers == nil {
			return nil
		}
		if key == "" {
			return Breaches{f.breach("signers", "the bundle is not signed: it has no %s file beside it", signer.Suffix)}
		}
		if _, err := f.signers.Find(key, now); err != nil {
			return Breaches{f.breach("signers", "the bundle is signed, but %v", err)}
		}
		return nil
	})
}

// Principals returns the names that the policy has for a key, or "" unless some file has signers, and each such file allows it.
func (p Policy) Principals(key string, now time.Time) (names string) {
	for _, f := range slices.Backward(p.files) {
		if f.signers != nil {
			if names, _ = f.signers.Find(key, now); names == "" {
				break
			}
		}
	}
	return names
}

// Bundle checks who signed a contract, and what it lets reach each service.
func (p Policy) Bundle(a *flow.Analysis, key string, now time.Time) Breaches {
	return append(p.Signer(key, now), p.flows(func() reach { return newReach(a) })...)
}

// flows checks the classes. Only a policy that has some pays for derive.
func (p Policy) flows(derive func() reach) (found Breaches) {
	derive = sync.OnceValue(derive)
	for _, f := range p.files {
		if f.classes != nil {
			found = append(found, f.check(derive())...)
		}
	}
	return found
}

// A Call is what the policy needs to know of the calls of one function.
type Call struct {
	Function *flow.Function
	Timing   engine.Timing // that they run with
	Network  egress.Config
}

// Own checks calls of a contract that Cordon wrote from the caller's command line.
// That has no author to sign it or to declare secrets, no field names, and no steps to hide from each other.
func (p Policy) Own(c Call) Breaches {
	return p.check(func(f *file) Breaches {
		if f.noRoutes && (len(c.Network.Routes) > 0 || c.Network.Proxy != "") {
			return Breaches{f.breach("routes", "--route and --proxy are forbidden")}
		}
		return nil
	})
}

// Call checks what the caller's choices add to a contract, which must pass Bundle too:
// a route takes fields to another place, and open timing reveals more of them.
func (p Policy) Call(a *flow.Analysis, c Call) Breaches {
	found := p.Own(c)
	for _, f := range p.files {
		if f.timing != nil && !slices.Contains(f.timing, c.Timing) {
			found = append(found, f.breach("timing", "the call would run with --timing %s, and only these are allowed: %s", c.Timing, strings.Trim(fmt.Sprint(f.timing), "[]")))
		}
		if f.onlyDeclared {
			if secrets := Undeclared(a, c); secrets != nil {
				found = append(found, f.breach("undeclared-secrets", "%s never declared --secret %s", a.Contract.Name(), text.List(secrets)))
			}
		}
	}
	return append(found, p.flows(func() reach {
		r := newReach(a)
		if r.route(c); c.Timing == engine.Open {
			r.openTiming(c.Function)
		}
		return r
	})...)
}

// Undeclared lists, as NAME@HOST, the secrets that c's steps could send to a host for which a never asked for them.
func Undeclared(a *flow.Analysis, c Call) (secrets []string) {
	for _, e := range c.Function.Exposures {
		for _, name := range c.Network.Granted(e.Parsed) {
			declares := func(o flow.Exposure) bool { return o.Parsed.CoversHost(e.Parsed) && slices.Contains(o.Secrets, name) }
			if !slices.ContainsFunc(a.Functions, func(f *flow.Function) bool { return slices.ContainsFunc(f.Exposures, declares) }) {
				secrets = append(secrets, name+"@"+e.Parsed.Authority())
			}
		}
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}
