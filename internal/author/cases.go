package author

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/net/http/httpguts"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// CasesVersion is the version of the files in a project's tests folder.
const CasesVersion = 1

// A Case is one test of a project: calls that are made in order, and share their stores.
type Case struct {
	File, Name string
	Calls      []Call
}

// A Call is a function, its input, and what must come of them.
type Call struct {
	Line     int
	Function string
	Input    value.Value
	Result   value.Value // nil if it must fail
	Fails    string      // words of that failure
	Requests []Request
	Denied   []string // METHOD URL, of those that the contract must refuse
}

// A Request is one that a call must make, and its reply.
type Request struct {
	Line   int
	Method string
	URL    *url.URL
	Message
	Times int64
	// Status is 0 if the connection breaks.
	Status int
	Reply  Message
}

// A Message is the headers and body of a request or reply. A nil Body was not given.
type Message struct {
	Header http.Header
	Body   []byte
	IsJSON bool
}

type caseReader struct {
	manifest
	dir      string
	analysis *flow.Analysis
}

// ReadCases reads the .toml files in and below the tests folder of the project in dir, and checks
// them against its contract. A flaw is a fault.ErrInvalid with its file and line, and so is having no case.
func ReadCases(dir string, a *flow.Analysis) ([]Case, error) {
	folder := filepath.Join(dir, "tests")
	if err := checkInside(dir, folder); err != nil {
		return nil, fault.Invalid("%w", err)
	}
	var cases []Case
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !strings.EqualFold(filepath.Ext(name), ".toml") {
			return err
		}
		r := caseReader{manifest{file: filepath.Join(folder, name), unnamed: true}, dir, a}
		cases = append(cases, r.cases()...)
		return r.err
	})
	if cases == nil && (err == nil || errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fault.ErrInvalid)) {
		return nil, fault.Invalid("there are no cases: write one in %s, starting with the line [[case]]", filepath.Join(folder, "NAME.toml"))
	} else if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	return cases, nil
}

func (r *caseReader) cases() (cases []Case) {
	err := checkInside(r.dir, r.file)
	var data []byte
	if err == nil {
		data, err = text.ReadRegular(r.file, maxManifest)
	}
	if err != nil {
		r.err = fault.Invalid("%w", err)
		return nil
	}
	root, line, err := (&tomlReader{lists: true}).parse(data)
	if err != nil {
		r.failAt(line, err)
		return nil
	}
	top := r.settings(root, "version", "case")
	if r.count(top["version"], CasesVersion) != CasesVersion {
		r.fail(top["version"], "this Cordon reads only version %d", CasesVersion)
	}
	for _, n := range r.tables(top["case"]) {
		first := r.call(n, "name", "then")
		c := Case{File: r.file, Name: first.Function, Calls: []Call{first}}
		if name := n.fields["name"]; name != nil {
			c.Name = r.text(name)
		}
		for _, then := range r.tables(n.fields["then"]) {
			c.Calls = append(c.Calls, r.call(then))
		}
		cases = append(cases, c)
	}
	if cases == nil {
		r.fail(root, "it has no case: start one with the line [[case]]")
	}
	return cases
}

// tables returns the items of a list of tables.
func (r *caseReader) tables(n *node) []*node {
	if n == nil || !r.is(n, unstable.Array, "written in [[double brackets]]") {
		return nil
	}
	for _, item := range n.items {
		if !r.is(item, unstable.Table, "a list of tables") {
			return nil
		}
	}
	return n.items
}

// oneOf returns the field of table that has one of these names, if any.
func (r *caseReader) oneOf(table *node, names ...string) (found *node) {
	for _, name := range names {
		if n := table.fields[name]; n != nil && found != nil {
			r.fail(n, "keep only one of %s and %s", found.name, name)
		} else if n != nil {
			found = n
		}
	}
	return found
}

// content returns what a key gives: a string as it is, a file's text, or else its value as JSON.
func (r *caseReader) content(n *node) (data []byte) {
	var err error
	switch {
	case n.name == "body" || strings.HasSuffix(n.name, "-json"):
		r.is(n, unstable.String, "a string in quotes")
		data = []byte(n.text)
	case strings.HasSuffix(n.name, "-file"):
		path := r.path(n)
		if err = checkInside(r.dir, path); err == nil && r.err == nil {
			data, err = readCaseFile(path, n.name == "body-file")
		}
	default:
		var plain any
		if plain, err = plainValue(n); err == nil {
			data, err = json.Marshal(plain)
		}
	}
	if err != nil {
		r.fail(n, "%s: %w", n.name, err)
	}
	return data
}

// readCaseFile reads text, or with exact, any bytes.
func readCaseFile(path string, exact bool) ([]byte, error) {
	if !exact {
		return text.ReadRegular(path, maxManifest)
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxManifest) {
		return nil, errors.New("it must be a regular file of at most " + text.Size(maxManifest))
	}
	return os.ReadFile(path)
}

// typed returns the value of type t that data gives.
func (r *caseReader) typed(at *node, what string, t *value.Type, data []byte) value.Value {
	v, err := value.Parse(files.InlineType(t), data)
	if err != nil {
		r.fail(at, "%s: %w", what, err)
	}
	return v
}

func (r *caseReader) call(n *node, more ...string) Call {
	keys := r.settings(n, append(more, "function", "input", "input-json", "input-file", "result", "result-json", "result-file", "fails", "request", "denied")...)
	c := Call{Line: n.line, Function: r.text(r.need(n, "function", "hello")), Fails: r.text(keys["fails"]), Denied: r.set(keys["denied"])}
	if r.err != nil {
		return c
	}
	f, err := r.analysis.Function(c.Function)
	if err != nil {
		r.fail(keys["function"], "%w", err)
		return c
	}
	if input := r.oneOf(n, "input", "input-json", "input-file"); input != nil {
		c.Input = r.typed(input, "input", f.Input, r.content(input))
	} else {
		c.Input = r.typed(n, "input", f.Input, []byte("{}"))
	}
	switch outcome := r.oneOf(n, "result", "result-json", "result-file", "fails"); {
	case outcome == nil && f.Type.Result != nil:
		r.fail(n, `say what to expect: add result = ..., or fails = "words of the error"`)
	case outcome == nil:
		c.Result = value.Null
	case outcome.name != "fails":
		c.Result = r.typed(outcome, "result", f.Type.Result, r.content(outcome))
	}
	for _, request := range r.tables(keys["request"]) {
		c.Requests = append(c.Requests, r.request(request))
	}
	return c
}

func (r *caseReader) request(n *node) Request {
	keys := r.settings(n, "method", "url", "headers", "body", "body-file", "json", "times", "reply")
	q := Request{Line: n.line, Method: http.MethodGet, Message: r.message(n), Times: r.count(keys["times"], 1)}
	if keys["method"] != nil {
		q.Method = strings.ToUpper(r.text(keys["method"]))
	}
	var err error
	if q.URL, err = url.Parse(r.text(r.need(n, "url", "https://api.example.com/v1/items"))); err != nil || q.URL.Host == "" {
		r.fail(keys["url"], "url must be whole, such as https://api.example.com/v1/items?id=7")
	}
	if q.Times < 1 {
		r.fail(keys["times"], "times must be 1 or more: a request that is not listed already fails the case")
	}
	reply := keys["reply"]
	if reply == nil {
		r.fail(n, "the request has no reply: add a line such as reply.status = 200")
		return q
	}
	keys = r.settings(reply, "status", "headers", "body", "body-file", "json", "broken")
	if r.is(keys["broken"], unstable.Bool, "true or false") && keys["broken"].text == "true" {
		if len(keys) > 1 {
			r.fail(keys["broken"], "a broken reply has no status, headers or body")
		}
		return q
	}
	status := r.count(keys["status"], http.StatusOK)
	if status < 200 || status > 599 {
		r.fail(keys["status"], "status must be from 200 to 599")
	}
	q.Status, q.Reply = int(status), r.message(reply)
	if q.Reply.IsJSON && q.Reply.Header["Content-Type"] == nil {
		q.Reply.Header.Set("Content-Type", "application/json")
	}
	return q
}

func (r *caseReader) message(n *node) Message {
	m := Message{Header: http.Header{}}
	for _, h := range r.entries(n.fields["headers"]) {
		if m.Header.Add(h.name, r.text(h)); !httpguts.ValidHeaderFieldName(h.name) || !httpguts.ValidHeaderFieldValue(h.text) {
			r.fail(h, "%.70q is not a header that HTTP can carry", h.name)
		}
	}
	if body := r.oneOf(n, "body", "body-file", "json"); body != nil {
		m.Body, m.IsJSON = r.content(body), body.name == "json"
	}
	return m
}
