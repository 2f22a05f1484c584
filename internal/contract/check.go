package contract

import (
	"cmp"
	"regexp"
	"time"
	"unicode/utf8"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

var (
	contractName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	nickname     = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*$`)
	methodName   = regexp.MustCompile(`^[A-Z][A-Z-]*$`)
	secretName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

const maxName = 64

func matches(form *regexp.Regexp, name string) bool {
	return len(name) <= maxName && form.MatchString(name)
}

// A checker holds what is known of a Spec so far. It visits every map in
// sorted order, so that the first flaw is always the same one.
type checker struct {
	spec       Spec
	maxTimeout time.Duration
	services   map[string]Endpoint
	tasks      map[string]digest.Digest // each task, hashed with its services
	stores     map[string]*NamedStore
	views      map[[3]string]bool // by function, each and path
	usedStore  map[string]bool
	usedTask   map[string]bool
	usedSvc    map[string]bool
	size       int // bytes of encoding so far
	steps      int
	args       int
}

func check(spec Spec, maxTimeout time.Duration) ([]*Func, error) {
	switch {
	case spec.Format < Format || spec.Format > LatestFormat:
		return nil, formatError(spec.Format)
	case spec.Format != spec.NeededFormat():
		return nil, key{}.errorf("the contract has format %d, and what it uses calls for format %d", spec.Format, spec.NeededFormat())
	case !matches(contractName, spec.Name):
		return nil, key{"name"}.errorf("the name %.70q must be 1 to %d letters, digits, dots, hyphens or underscores", spec.Name, maxName)
	case len(spec.Functions) == 0:
		return nil, key{"functions"}.errorf("the contract has no functions")
	case len(spec.Functions) > MaxFunctions:
		return nil, key{"functions"}.errorf("more than the limit of %d functions", MaxFunctions)
	case len(spec.Tasks) > MaxTasks:
		return nil, key{"tasks"}.errorf("more than the limit of %d tasks", MaxTasks)
	case len(spec.Services) > MaxServices:
		return nil, key{"services"}.errorf("more than the limit of %d services", MaxServices)
	case len(spec.Stores) > MaxStores:
		return nil, key{"stores"}.errorf("more than the limit of %d stores", MaxStores)
	}
	if err := cmp.Or(checkWords(key{"version"}, spec.Version, MaxVersion), checkWords(key{"description"}, spec.Description, MaxDescription)); err != nil {
		return nil, err
	}
	c := checker{spec: spec, maxTimeout: maxTimeout, services: map[string]Endpoint{}, tasks: map[string]digest.Digest{},
		stores: map[string]*NamedStore{}, views: map[[3]string]bool{}, usedStore: map[string]bool{}, usedTask: map[string]bool{}, usedSvc: map[string]bool{}}
	for _, name := range sortedKeys(spec.Services) {
		if err := c.service(name); err != nil {
			return nil, err
		}
	}
	for _, name := range sortedKeys(spec.Tasks) {
		if err := c.task(name); err != nil {
			return nil, err
		}
	}
	for _, name := range sortedKeys(spec.Stores) {
		if err := c.store(name); err != nil {
			return nil, err
		}
	}
	var funcs []*Func
	for _, name := range sortedKeys(spec.Functions) {
		f, err := c.function(name)
		if err != nil {
			return nil, err
		}
		funcs = append(funcs, f)
	}
	c.share(funcs)
	return funcs, c.unused()
}

// checkWords bounds the author's free text at a key.
func checkWords(at key, words string, limit int) error {
	if !utf8.ValidString(words) || utf8.RuneCountInString(words) > limit {
		return at.errorf("%s must be UTF-8 text of at most %d characters", at[len(at)-1], limit)
	}
	return nil
}

func (c *checker) unused() error {
	for _, name := range sortedKeys(c.spec.Tasks) {
		if !c.usedTask[name] {
			return key{"tasks", name}.errorf("no step uses it; use it or remove it")
		}
	}
	for _, name := range sortedKeys(c.spec.Stores) {
		if !c.usedStore[name] {
			return key{"stores", name}.errorf("no step uses it; add a get or a put, or remove it")
		}
	}
	for _, name := range sortedKeys(c.spec.Services) {
		if !c.usedSvc[name] {
			return key{"services", name}.errorf("no task lists it; add it to a task's services or remove it")
		}
	}
	return nil
}

// encode returns the encoding of one part of the Spec. It keeps count, so that
// a Spec that shares a large type many times is refused before it is written out.
func (c *checker) encode(part any) ([]byte, error) {
	data := Canonical(part)
	if c.size += len(data); c.size > MaxEncoded {
		return nil, errTooLarge
	}
	return data, nil
}

func checkNickname(at key, name string) error {
	if !matches(nickname, name) {
		return at.errorf("a name must be 1 to %d letters, digits, hyphens or underscores", maxName)
	}
	return nil
}

// checkSet refuses a list of names that is not sorted and free of repeats.
func checkSet(at key, names []string, form *regexp.Regexp, noun string, limit int) error {
	if len(names) > limit {
		return at.errorf("more than the limit of %s", text.Count(limit, noun))
	}
	for i, name := range names {
		if !matches(form, name) {
			return at.errorf("%.70q is not the name of a %s", name, noun)
		}
		if i > 0 && names[i-1] >= name {
			return at.errorf("the %s %q is repeated or out of order", noun, name)
		}
	}
	return nil
}

func (c *checker) service(name string) error {
	at, s := key{"services", name}, c.spec.Services[name]
	if err := checkNickname(at, name); err != nil {
		return err
	}
	parsed, err := policy.ParseService(s.URL)
	if err != nil {
		return at.at("url").errorf("%w", err)
	}
	if parsed.String() != s.URL {
		return at.at("url").errorf("%q is not in normal form, which is %q", s.URL, parsed)
	}
	if err := checkSet(at.at("methods"), s.Methods, methodName, "method", 32); err != nil {
		return err
	}
	if err := checkSet(at.at("secrets"), s.Secrets, secretName, "secret", 32); err != nil {
		return err
	}
	if parsed.Scheme() == "tcp" && len(s.Methods)+len(s.Secrets) > 0 {
		return at.errorf("a tcp:// tunnel is opaque, so it can have no methods or secrets")
	}
	for _, other := range sortedKeys(c.services) {
		if parsed.Overlaps(c.services[other].Parsed) {
			return at.at("url").errorf("%s overlaps service %q (%s); a request must belong to one service", s.URL, other, c.services[other].URL)
		}
	}
	c.services[name] = Endpoint{s, parsed, name}
	return nil
}
