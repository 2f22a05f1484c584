package app

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

// allowedServices makes a service of each --allow-host: a host, a *.host or a
// service URL. One that another covers is dropped.
func allowedServices(hosts []string) (map[string]contract.Service, error) {
	var all []policy.Service
	for _, host := range hosts {
		url := strings.TrimSpace(host)
		if !strings.Contains(url, "://") {
			url = "https://" + url
		}
		s, err := policy.ParseService(url)
		if err != nil {
			return nil, fault.Invalid("--allow-host: %w", err)
		}
		covers := func(wide, narrow policy.Service) bool {
			return wide.Scheme() == narrow.Scheme() && wide.Port() == narrow.Port() && wide.CoversHost(narrow) &&
				strings.HasPrefix(narrow.Prefix()+"/", wide.Prefix()+"/")
		}
		if slices.ContainsFunc(all, func(o policy.Service) bool { return covers(o, s) }) {
			continue
		}
		all = slices.DeleteFunc(all, func(o policy.Service) bool { return covers(s, o) })
		if i := slices.IndexFunc(all, s.Overlaps); i >= 0 {
			return nil, fault.Invalid("--allow-host: %s overlaps %s; a request must belong to one of them", s, all[i])
		}
		all = append(all, s)
	}
	services := map[string]contract.Service{}
	for i, s := range all {
		services[fmt.Sprint("host", i)] = contract.Service{URL: s.String()}
	}
	return services, nil
}

// denials tells the caller what a step was denied, each thing once. The gate
// reports one denial at a time.
type denials struct {
	seen  map[egress.Denial]bool
	flags []string // for cordon run: those that would have allowed them
}

const maxDenialsShown = 50

// first reports whether d is news, and there is still room to show it.
func (ds *denials) first(d egress.Denial, log *logger) bool {
	if ds.seen[d] || len(ds.seen) > maxDenialsShown {
		return false
	}
	if ds.seen == nil {
		ds.seen = map[egress.Denial]bool{}
	}
	if ds.seen[d] = true; len(ds.seen) > maxDenialsShown {
		log.notice("more requests were denied; the receipt counts them")
	}
	return len(ds.seen) <= maxDenialsShown
}

// ofCommand shows a denial of cordon run. A build may ask one host for a
// thousand paths, so those that one flag would allow count as the same.
func (ds *denials) ofCommand(d egress.Denial, log *logger) {
	if d.Allow == "" || d.Reason != egress.NotListed && d.Reason != egress.OutsidePrefix {
		if ds.first(d, log) {
			log.notice("%v", d)
		}
	} else if ds.first(egress.Denial{Allow: d.Allow}, log) {
		ds.flags = append(ds.flags, allowFlag(d.Allow))
		log.notice("denied %s (%s would allow it)", d.Request, allowFlag(d.Allow))
	}
}

func (ds *denials) sumUp(count int64, log *logger) {
	switch {
	case ds.flags != nil:
		log.notice("denied %s. The command chose these names; if you trust them, add: %s", text.Count(count, "request"), strings.Join(ds.flags, " "))
	case count > 0:
		log.notice("denied %s", text.Count(count, "request"))
	}
}

var shellWord = regexp.MustCompile(`^[A-Za-z0-9:/._-]+$`)

// allowFlag writes the flag for a service so that it can be pasted into a shell, though a task chose the URL.
func allowFlag(url string) string {
	word := strings.TrimPrefix(url, "https://")
	if !shellWord.MatchString(word) {
		word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return "--allow-host " + word
}
