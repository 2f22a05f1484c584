package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"example.com/cordon"
	"example.com/cordon/internal/text"
)

// A kind is a class of error. Clients branch on its name, so none may change.
type kind int

const (
	badInput kind = iota
	unauthorized
	forbidden
	refused
	notFound
	badMethod
	tooSlow
	tooLarge
	failed
	busy
	internal
)

var kinds = [...]struct {
	name    string
	status  int
	meaning string
}{
	badInput:     {"input", http.StatusBadRequest, "The input or Cordon-Ref is not valid."},
	unauthorized: {"unauthorized", http.StatusUnauthorized, "The token is missing or wrong."},
	forbidden:    {"forbidden", http.StatusForbidden, "The Host or Origin is foreign."},
	refused:      {"refused", http.StatusForbidden, "The function is not endorsed, or cannot run here as it was endorsed."},
	notFound:     {"not_found", http.StatusNotFound, "There is no such function."},
	badMethod:    {"method", http.StatusMethodNotAllowed, "The route takes another method."},
	tooSlow:      {"slow", http.StatusRequestTimeout, "The body came too slowly."},
	tooLarge:     {"too_large", http.StatusRequestEntityTooLarge, "The body is past the server's limit."},
	failed:       {"failed", http.StatusUnprocessableEntity, "The function ran, and failed."},
	busy:         {"busy", http.StatusTooManyRequests, "There is no room. Nothing ran: try again after Retry-After seconds."},
	internal:     {"internal", http.StatusInternalServerError, "The server's machine failed."},
}

// A problem is what a client is told of an error.
type problem struct {
	kind    kind
	Kind    string `json:"kind"`
	Message string `json:"message"`
	Retry   bool   `json:"retry"`
	Step    string `json:"step,omitempty"`
	Service string `json:"service,omitempty"`
	Status  int    `json:"status,omitempty"`
}

func (k kind) errorf(format string, args ...any) *problem {
	return &problem{kind: k, Kind: kinds[k].name, Message: fmt.Sprintf(format, args...), Retry: k == busy || k == tooSlow}
}

// classify words a call's error for its client. The machine's own errors are for the operator alone.
func (s *Server) classify(f *function, err error) *problem {
	message := s.hide(err.Error())
	switch {
	case errors.Is(err, cordon.ErrRefused):
		return refused.errorf("%s", message)
	case errors.Is(err, cordon.ErrFailed):
		p := failed.errorf("%s", message)
		if step, ok := errors.AsType[*cordon.StepError](err); ok {
			p.Step, p.Service, p.Status, p.Retry = step.Step, step.Service, step.Status, step.Retry
		}
		return p
	case errors.Is(err, cordon.ErrInvalid):
		return badInput.errorf("%s", message)
	}
	s.cfg.Notice("cordon: %s of %s: %v", f.name, f.bundle, err)
	return internal.errorf("the server's machine failed; its standard error says how")
}

// hider returns a function that cuts every path under the folders out of a message.
func hider(folders []string) func(string) string {
	if len(folders) == 0 {
		return func(message string) string { return message }
	}
	quoted := make([]string, len(folders))
	for i, folder := range folders {
		quoted[i] = regexp.QuoteMeta(folder)
	}
	paths := regexp.MustCompile(`(` + strings.Join(quoted, "|") + `)[^\s:;,"']*`)
	return func(message string) string { return paths.ReplaceAllString(message, "(a path on the server)") }
}

// fail answers with p. run is "" unless a step was reached.
func (s *Server) fail(w http.ResponseWriter, p *problem, run string) {
	s.errors[p.kind].Add(1)
	if p.kind == busy {
		w.Header().Set("Retry-After", "1")
	}
	answer := struct {
		Error *problem `json:"error"`
		Run   string   `json:"run,omitempty"`
		// E2B's Python SDK cannot read a refusal that lacks these.
		Code    int    `json:"code,omitempty"`
		Message string `json:"message,omitempty"`
	}{Error: p, Run: run}
	if s.control != nil {
		answer.Code, answer.Message = kinds[p.kind].status, p.Message
	}
	body, _ := json.Marshal(answer)
	reply(w, kinds[p.kind].status, body)
}

// turnAway is fail for a request whose body the server will not wait for.
func (s *Server) turnAway(w http.ResponseWriter, p *problem) {
	w.Header().Set("Connection", "close")
	s.fail(w, p, "")
}

// reply sends JSON in a form that is safe on a terminal too.
func reply(w http.ResponseWriter, status int, body []byte) {
	safe := bytes.NewBuffer(make([]byte, 0, len(body)+1))
	_ = text.WriteJSON(safe, body) // a Buffer takes all
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(safe.Len()))
	w.WriteHeader(status)
	_, _ = w.Write(safe.Bytes()) // the client has left, or been cut off
}
