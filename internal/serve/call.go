package serve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// A function is one route. It has a Function, or the reason why it was left out.
type function struct {
	*cordon.Function
	leftOut      error
	bundle, name string
	seconds      [2]histogram // of the calls that reached a step: those that succeeded, and the rest
}

// prepare fails if there are bundles, and no function of theirs can be offered.
func (s *Server) prepare() error {
	opts := s.cfg.Options
	opts.Inline = true
	var problems []error
	identities := map[string]string{}
	for _, b := range s.cfg.Bundles {
		report, err := b.Inspect()
		if err != nil {
			return err
		}
		if other, seen := identities[report.Name]; other == report.Identity {
			continue
		} else if seen {
			return fault.Invalid("two different bundles are named %s, and a route can lead to only one", report.Name)
		}
		identities[report.Name] = report.Identity
		for _, name := range slices.Sorted(maps.Keys(report.Functions)) {
			f := &function{bundle: report.Name, name: name}
			if f.Function, f.leftOut = b.Prepare(name, opts); f.leftOut != nil {
				problems = append(problems, fmt.Errorf("leaving out %s of %s: %w", name, report.Name, f.leftOut))
			}
			s.functions["/v1/call/"+report.Name+"/"+name] = f
		}
	}
	if len(problems) == len(s.functions) {
		return errors.Join(problems...)
	}
	for _, problem := range problems {
		s.cfg.Notice("%v", problem)
	}
	return nil
}

func (s *Server) paths() []string { return slices.Sorted(maps.Keys(s.functions)) }

func (s *Server) call(w http.ResponseWriter, r *http.Request) {
	input, unread := s.readInput(w, r)
	defer s.queue.inputs.giveBack(int64(cap(input)))
	switch f := s.functions[r.URL.Path]; {
	case unread != nil:
		s.turnAway(w, unread)
	case f == nil:
		path := fmt.Sprintf("%.200s", r.URL.Path)
		s.fail(w, notFound.errorf("there is no function at %q%s; /openapi.json lists them", path, text.Suggest(path, s.paths())), "")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		s.fail(w, badMethod.errorf("use POST"), "")
	case f.leftOut != nil:
		s.fail(w, refused.errorf("the server left this function out when it started: %s", s.hide(f.leftOut.Error())), "")
	case len(r.Header.Values("Cordon-Ref")) > 1:
		s.fail(w, badInput.errorf("give Cordon-Ref once"), "")
	case s.queue.unsent.Load() > maxUnsent || !s.queue.calls.take(1):
		s.fail(w, busy.errorf("the server has as many calls as it may"), "")
	default:
		defer s.queue.calls.giveBack(1)
		s.run(w, r, f, input)
	}
}

func (s *Server) run(w http.ResponseWriter, r *http.Request, f *function, input []byte) {
	if len(input) == 0 {
		input = []byte("{}")
	}
	waiting, cancel := context.WithTimeout(r.Context(), s.cfg.MaxWait)
	defer cancel()
	ctx := cordon.Detach(waiting)
	if ref := r.Header.Get("Cordon-Ref"); ref != "" {
		ctx = cordon.WithRef(ctx, ref)
	}
	start := time.Now()
	result, receipt, err := f.Call(ctx, input)
	if result != nil && errors.Is(err, cordon.ErrUnlogged) {
		s.cfg.Notice("cordon: warning: %v", err)
		err = nil
	}
	switch {
	case err == nil:
		f.seconds[0].observe(time.Since(start))
		s.queue.unsent.Add(int64(len(result)))
		defer s.queue.unsent.Add(-int64(len(result)))
		reply(w, http.StatusOK, slices.Concat([]byte(`{"result":`), result, fmt.Appendf(nil, `,"run":%q}`, receipt.Run())))
	case receipt != nil:
		f.seconds[1].observe(time.Since(start))
		s.fail(w, s.classify(f, err), receipt.Run())
	case errors.Is(err, cordon.ErrDropped):
		s.fail(w, busy.errorf("the machine had no room for the call within %v", s.cfg.MaxWait), "")
	default:
		s.fail(w, s.classify(f, err), "")
	}
}
