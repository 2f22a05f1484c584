package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/trust"
)

// With one processor in the budget, a call that holds any of it keeps out a call of ask, which needs it all.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}

const everyType = `{"wide":18446744073709551615,"low":-9223372036854775807,"count":7,"pair":[1.5,"é"],"size":"large","marks":["red"],"shape":{"named":"a"},"note":null,"raw":"AQI="}`

func TestCalls(t *testing.T) {
	w := start(t, Config{})
	w.want(w.post("echo", `{"x":`+everyType+`}`), 200, `{"result":`+everyType+`,"run":"`)
	w.want(w.post("ask", "\ufeff"+question+"\r\n"), 200, `{"result":42,`)
	w.wantError(w.post("ask", `{"question":1}`), 400, "input", "question: want a string", `"retry":false`, `!"run"`)
	w.wantError(w.post("ask", ""), 400, "input", "question")
	w.wantError(w.post("ask", question, "Cordon-Ref", strings.Repeat("x", 5000)), 400, "input")
	w.wantError(w.post("asks", question), 404, "not_found", "did you mean")
	w.wantError(w.page("/"), 404, "not_found")
	w.wantError(w.page("/v1/call/api/ask"), 405, "method")
	w.wantError(w.send(t.Context(), http.MethodPost, "/metrics", nil), 405, "method")
	w.wantError(w.post("relay", `{"path":"/down"}`), 422, "failed", `"retry":true,"step":"a","service":"https://vendor.example","status":503},"run":"`)
	w.want(w.page("/metrics"), 200, `cordon_call_seconds_count{bundle="api",function="ask",outcome="ok"} 1`+"\n",
		`cordon_call_seconds_bucket{bundle="api",function="relay",outcome="error",le="+Inf"} 1`+"\n", `cordon_errors_total{kind="input"} 3`+"\n", "!asks", "!why", "!down")
	if held := w.queue.inputs.held.Load(); held != 0 {
		t.Errorf("%d bytes are still counted", held)
	}
}

func TestTheRunAndItsRefAreInTheLog(t *testing.T) {
	w := start(t, Config{})
	var reply struct{ Run string }
	check(t, json.Unmarshal([]byte(w.post("ask", question, "Cordon-Ref", "order-1207").body), &reply))
	show := exec.Command(filepath.Join(w.state.Bin, "cordon"), "log", "--json")
	show.Env = append(os.Environ(), "CORDON_HOME="+w.state.Home, "CORDON_CACHE="+w.state.Cache)
	if out, err := show.CombinedOutput(); err != nil || reply.Run == "" || !strings.Contains(string(out), reply.Run) || !strings.Contains(string(out), "order-1207") {
		t.Errorf("run %q: the log has %s, %v", reply.Run, out, err)
	}
}

func TestFilesTravelInline(t *testing.T) {
	w := start(t, Config{})
	w.want(w.post("shout", `{"text":{"content":"aGkK"}}`), 200, `{"result":{"name":"loud.txt","content":"SEkK","executable":false}`)
	w.want(w.post("copy", `{"tree":[{"path":"a/b","content":""}]}`), 200, `{"path":"a","content":null,`, `{"path":"a/b","content":"",`)
	w.wantError(w.post("shout", `{"text":"api.cordon"}`), 400, "input", "text: want an object")
	w.wantError(w.post("copy", `{"tree":[{"path":"../x","content":""}]}`), 400, "input", "tree: ", "!"+w.state.Cache)
}

func TestErrorsNameNoPathOfTheServer(t *testing.T) {
	s := must(New(Config{Token: token, Private: []string{"/home/a+b/cache"}, Notice: t.Logf}))
	full := &fs.PathError{Op: "write", Path: "/home/a+b/cache/scratch/1/x", Err: errors.New("no space")}
	if p := s.classify(&function{}, &cordon.StepError{Message: full.Error()}); p.Message != "write (a path on the server): no space" {
		t.Errorf("got %+v", p)
	}
	if p := s.classify(&function{}, full); p.Kind != "internal" || strings.Contains(p.Message, "space") {
		t.Errorf("got %+v", p)
	}
}

func TestARevocationStopsTheNextCall(t *testing.T) {
	w := start(t, Config{})
	w.want(w.post("ask", question), 200)
	w.want(w.page("/openapi.json"), 200, `"/v1/call/api/ask"`, `"format":"uint64"`, `"format":"int64","maximum":4294967295`, "!root folder")
	must(trust.Open(w.state.Home).Revoke(w.identity, time.Now()))
	w.wantError(w.post("ask", question), 403, "refused")
	w.want(w.page("/openapi.json"), 200, "!/v1/call")
}

func TestAPolicyBindsTheNextCall(t *testing.T) {
	w := start(t, Config{})
	path := filepath.Join(w.state.Home, "policy.toml")
	w.want(w.post("ask", question), 200)
	must(0, os.WriteFile(path, []byte("timing = ['full']"), 0o600))
	w.want(w.post("ask", question), 403, "rule timing")
	must(0, os.Remove(path))
	w.want(w.post("ask", question), 200)
}

func TestWhatCannotBeOfferedIsLeftOut(t *testing.T) {
	b, _ := open(t)
	cfg := Config{Bundles: []*cordon.Bundle{b}, Token: token}
	if _, err := New(cfg); !errors.Is(err, cordon.ErrRefused) {
		t.Errorf("with no endorsement: %v", err)
	}
	must(b.EndorseWith(cordon.Review{Identity: must(b.Inspect()).Identity, Terms: cordon.Terms{Screen: true}}))
	if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), "leaving out ask of api") {
		t.Errorf("behind the screen: %v", err)
	}
	w := start(t, Config{Options: cordon.Options{Deadline: time.Second}})
	w.wantError(w.post("ask", question), 403, "refused", "left this function out")
	w.want(w.page("/openapi.json"), 200, "/api/echo", "!/api/ask")
}

func TestAFullQueueAnswers429(t *testing.T) {
	w := start(t, Config{MaxCalls: 2, MaxWait: time.Hour})
	first, second := w.hold(t.Context()), make(chan answer)
	go func() { second <- w.post("ask", question) }()
	w.untilCalls(2)
	a := w.post("ask", question)
	if w.wantError(a, 429, "busy", `"retry":true`); a.header.Get("Retry-After") != "1" {
		t.Errorf("the headers are %v", a.header)
	}
	w.release()
	w.want(<-first, 200)
	w.want(<-second, 200)
}

func TestALongWaitAnswers429AndALongCallDoesNot(t *testing.T) {
	w := start(t, Config{MaxWait: time.Millisecond})
	first := w.hold(t.Context())
	w.wantError(w.post("ask", question), 429, "busy", "no room")
	w.release()
	w.want(<-first, 200)
}

func TestMemoryIsBounded(t *testing.T) {
	w := start(t, Config{}, func(w *world) { w.queue.inputs.most = 4 * piece })
	w.wantError(w.post("ask", `{"question":"`+strings.Repeat("a", 100*piece)+`"}`), 429, "busy", "input")
	w.want(w.post("ask", question+strings.Repeat(" ", 3*piece)), 200)
	w.until("nothing is held", func() bool { return w.queue.inputs.held.Load() == 0 && w.queue.unsent.Load() == 0 })
	w.queue.unsent.Add(maxUnsent + 1)
	w.wantError(w.post("ask", question), 429, "busy")
}

func TestABurstIsServedOrToldToWait(t *testing.T) {
	w := start(t, Config{MaxCalls: 20})
	var calls sync.WaitGroup
	for range 200 {
		calls.Go(func() {
			if a := w.post("ask", question); a.status != 429 {
				w.want(a, 200, `"result":42`)
			}
		})
	}
	calls.Wait()
	w.want(w.post("ask", question), 200)
}

func TestADisconnectDropsOnlyACallThatWaits(t *testing.T) {
	w := start(t, Config{MaxWait: time.Hour})
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	w.hold(ctx)
	go w.send(ctx, http.MethodPost, "/v1/call/api/ask", strings.NewReader(question))
	w.untilCalls(2)
	leave()
	w.untilCalls(1)
	time.Sleep(100 * time.Millisecond) // for the other disconnect to do any harm that it can
	w.release()
	w.untilCalls(0)
	if len(w.asked) != 1 || <-w.asked != "/after" {
		t.Error("the vendor did not get the call's second request")
	}
	count := `cordon_call_seconds_count{bundle="api",function=%q,outcome="ok"} %d`
	w.want(w.page("/metrics"), 200, fmt.Sprintf(count, "relay", 1), fmt.Sprintf(count, "ask", 0))
}

func TestDrainingFinishesEveryCallThatWasTaken(t *testing.T) {
	w := start(t, Config{MaxWait: time.Hour})
	running, waiting, drained := w.hold(t.Context()), make(chan answer), make(chan error)
	go func() { waiting <- w.post("ask", question) }()
	w.untilCalls(2)
	go func() { drained <- w.drain() }()
	w.until("nothing listens", func() bool { return w.page("/healthz").status == 0 })
	select {
	case err := <-drained:
		t.Fatal("the server left with calls in progress:", err)
	default:
	}
	w.release()
	w.want(<-running, 200, "done")
	w.want(<-waiting, 200, "42")
	check(t, <-drained)
}
