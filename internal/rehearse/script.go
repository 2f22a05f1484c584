package rehearse

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"example.com/cordon/internal/author"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

const (
	maxBody = 16 << 20 // of a request
	// maxKept bounds each list that a task can add to.
	maxKept = 1_000
)

var errNoReply = errors.New("no reply")

// A script plays the services of one call, and notes what happens.
type script struct {
	author.Call

	mu       sync.Mutex
	made     []int64 // how often each request came
	problems []string
	denied   []string
	log      []string
	printed  []string            // by tasks, which is how they say why they fail
	requests map[string][]string // lines of the trace, by step
	uses     map[string][]run.Traced
}

func newScript(c author.Call) *script {
	return &script{Call: c, made: make([]int64, len(c.Requests)), requests: map[string][]string{}, uses: map[string][]run.Traced{}}
}

func keep[T any](list []T, items ...T) []T {
	if len(list) >= maxKept {
		return list
	}
	return append(list, items...)
}

func (s *script) hear(e event.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Kind == event.Denial {
		s.denied = append(s.denied, e.Request)
	}
	if e.Kind == event.Output {
		s.printed = append(s.printed, e.Text)
	}
	s.log = keep(s.log, strings.Split(e.String(), "\n")...)
}

func (s *script) used(t run.Traced) {
	// Only the start of a value is shown, and the whole may be large.
	cut := func(v value.Value) value.Value { return value.Value(brief(v)) }
	t.Args, t.Result = slices.Clone(t.Args), cut(t.Result)
	for i, arg := range t.Args {
		t.Args[i] = cut(arg)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uses[t.Step] = keep(s.uses[t.Step], t)
}

// A sent is a request as its service would get it.
type sent struct {
	method, url string
	header      http.Header
	body        []byte
}

func read(req *http.Request) (got sent, err error) {
	got = sent{method: req.Method, url: req.URL.Scheme + "://" + req.URL.Host + req.URL.RequestURI(), header: http.Header{}}
	for name, values := range req.Header {
		for _, v := range values {
			if v != "" { // which keeps net/http from adding its own
				got.header.Add(name, v)
			}
		}
	}
	if req.Body != nil {
		defer req.Body.Close()
		if got.body, err = io.ReadAll(io.LimitReader(req.Body, maxBody+1)); len(got.body) > maxBody {
			err = fmt.Errorf("it is larger than a test's limit of %s", text.Size(maxBody))
		}
	}
	return got, err
}

// answer gives the reply of the first request that fits, and is not used up.
func (s *script) answer(step string, req *http.Request) (*http.Response, error) {
	got, err := read(req)
	s.mu.Lock()
	defer s.mu.Unlock()
	note := func(format string, args ...any) {
		s.requests[step] = keep(s.requests[step], fmt.Sprintf(format, args...))
	}
	note("request %s %s", got.method, brief(got.url))
	for _, name := range slices.Sorted(maps.Keys(got.header)) {
		note("  %s: %s", brief(name), brief(strings.Join(got.header[name], ", ")))
	}
	if len(got.body) > 0 {
		note("  %s", brief(got.body))
	}
	unexpected := fmt.Sprintf("step %q made an unexpected request: %s %s", step, got.method, brief(got.url))
	if err != nil {
		s.problems = keep(s.problems, unexpected, fmt.Sprintf("  its body could not be read: %v", err))
		return nil, err
	}
	var near []string
	for i, want := range s.Requests {
		if want.Method != got.method || !sameURL(want.URL, got.url) {
			continue
		}
		differences := compareMessage(want.Message, got)
		if differences == nil && s.made[i] < want.Times {
			s.made[i]++
			if want.Status == 0 {
				note("reply   the connection breaks")
				return nil, errNoReply
			}
			note("reply   %d %s", want.Status, brief(want.Reply.Body))
			return response(want), nil
		}
		if differences == nil {
			differences = []string{"it was expected only " + text.Count(want.Times, "time")}
		}
		for _, d := range differences {
			near = append(near, fmt.Sprintf("  unlike line %d: %s", want.Line, d))
		}
	}
	note("reply   none")
	s.problems = keep(s.problems, append([]string{unexpected}, near...)...)
	return nil, errNoReply
}

func response(r author.Request) *http.Response {
	body := r.Reply.Body
	if r.Method == http.MethodHead {
		body = nil
	}
	return &http.Response{StatusCode: r.Status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: r.Reply.Header.Clone(), ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body))}
}

// sameURL ignores the order of a query's names, how they are escaped, and a default port.
func sameURL(want *url.URL, raw string) bool {
	got, err := url.Parse(raw)
	if err != nil {
		return false
	}
	plain := func(u *url.URL) [4]string {
		query := u.RawQuery
		if values, err := url.ParseQuery(query); err == nil {
			query = values.Encode()
		}
		port := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		return [4]string{u.Scheme, strings.TrimSuffix(strings.ToLower(u.Host), port), cmp.Or(u.EscapedPath(), "/"), query}
	}
	return plain(want) == plain(got)
}

// compareMessage checks only the headers that are listed, and the body if one is.
func compareMessage(want author.Message, got sent) (differences []string) {
	for _, name := range slices.Sorted(maps.Keys(want.Header)) {
		if w, g := strings.Join(want.Header[name], ", "), strings.Join(got.header[name], ", "); w != g {
			differences = append(differences, contrast("header "+name, fmt.Sprintf("%q", g), fmt.Sprintf("%q", w)))
		}
	}
	switch {
	case want.IsJSON:
		return append(differences, compareJSON("body", got.body, want.Body)...)
	case want.Body != nil && !bytes.Equal(want.Body, got.body):
		return append(differences, contrast("body", fmt.Sprintf("%q", got.body), fmt.Sprintf("%q", want.Body)))
	}
	return differences
}

// judge returns all that differs from the case, once the call has ended.
func (s *script) judge(result value.Value, failure error) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	problems := slices.Clone(s.problems)
	for i, want := range s.Requests {
		if s.made[i] < want.Times {
			problems = append(problems, fmt.Sprintf("the request on line %d was made %s, not %d: %s %s", want.Line, text.Count(s.made[i], "time"), want.Times, want.Method, want.URL))
		}
	}
	for _, request := range s.denied {
		if !slices.Contains(s.Denied, request) {
			problems = append(problems, "the contract denied a request: "+request)
		}
	}
	for _, request := range s.Denied {
		if !slices.Contains(s.denied, request) {
			problems = append(problems, "no such request was denied: "+request)
		}
	}
	switch {
	case failure == nil && s.Result == nil:
		return append(problems, fmt.Sprintf("it returned %s, but should fail with %q", brief(result), s.Fails))
	case failure == nil:
		return append(problems, compareJSON("result", result, s.Result)...)
	case s.Result != nil:
		return append(problems, fmt.Sprintf("it should return %s, but: %v", brief(s.Result), failure))
	case !strings.Contains(failure.Error(), s.Fails) && !slices.ContainsFunc(s.printed, func(line string) bool { return strings.Contains(line, s.Fails) }):
		return append(problems, fmt.Sprintf("it should fail with %q, but: %v", s.Fails, failure))
	}
	return problems
}
