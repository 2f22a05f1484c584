package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxPage = 100

// A query chooses one page of sandboxes.
type query struct {
	states   []string
	metadata map[string]string
	template string
	since    time.Time
	sign     int    // 1 for the oldest first, and -1 for the newest
	after    string // the place of the last on the page before
	limit    int
}

func parseQuery(raw string) (q query, err error) {
	q = query{metadata: map[string]string{}, sign: -1, limit: maxPage}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, invalid("the query: %v", err)
	}
	for name, all := range values {
		value, ok := strings.Join(all, ","), true
		switch name {
		case "state":
			q.states = strings.Split(value, ",")
			ok = !slices.ContainsFunc(q.states, func(s string) bool { return s != "running" && s != "paused" })
		case "metadata":
			ok = q.addMetadata(value)
		case "template":
			q.template = value
		case "startedAfter":
			q.since, err = time.Parse(time.RFC3339, value)
		case "order":
			q.sign, ok = map[string]int{"asc": 1, "desc": -1}[value]
		case "nextToken":
			q.after, ok = value, strings.Contains(value, idPrefix)
		case "limit":
			q.limit, err = strconv.Atoi(value)
			q.limit, ok = min(q.limit, maxPage), q.limit > 0
		default:
			return q, unsupported("the filter %.80q", name)
		}
		if err != nil || !ok {
			return q, invalid("%s cannot be %.80q", name, value)
		}
	}
	return q, nil
}

// addMetadata reads a query of its own, whose names and values the SDKs have escaped once more.
func (q *query) addMetadata(raw string) bool {
	values, err := url.ParseQuery(raw)
	for escaped := range values {
		name, err1 := url.PathUnescape(escaped)
		value, err2 := url.PathUnescape(values.Get(escaped))
		q.metadata[name], err = value, cmp.Or(err, err1, err2)
	}
	return err == nil
}

// place sorts sandboxes by age. As the token of a page, it stays good when its sandbox has gone.
func (b *sandbox) place() string { return fmt.Sprintf("%020d%s", b.Created.UnixNano(), b.id) }

func (q *query) admits(b *sandbox, state any) bool {
	for name, want := range q.metadata {
		if value, ok := b.Metadata[name]; !ok || value != want {
			return false
		}
	}
	return (q.states == nil || slices.ContainsFunc(q.states, func(s string) bool { return s == state })) &&
		(q.template == "" || b.server.template(q.template) == b.template) &&
		(q.after == "" || strings.Compare(b.place(), q.after) == q.sign) && !b.Created.Before(q.since)
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return err
	}
	all, page, last := s.all(), []object{}, ""
	slices.SortFunc(all, func(a, b *sandbox) int { return q.sign * strings.Compare(a.place(), b.place()) })
	for _, b := range all {
		info := b.describe()
		if !q.admits(b, info["state"]) {
			continue
		}
		if len(page) == q.limit {
			w.Header().Set("X-Next-Token", last)
			break
		}
		page, last = append(page, info), b.place()
	}
	answer(w, http.StatusOK, page)
	return nil
}
