package cordon_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/trust"
)

const question = `{"question": "why"}`

// open returns the bundle, unendorsed in a state folder of its own.
func open(t *testing.T) (b *cordon.Bundle, home string) {
	t.Helper()
	cfg := config
	cfg.Home = t.TempDir()
	b, err := cordon.Open(answerBundle, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return b, cfg.Home
}

// prepare returns a function that has been called once.
func prepare(t *testing.T) (f *cordon.Function, home string) {
	t.Helper()
	b, home := open(t)
	if err := b.Endorse(reviewedIdentity); err != nil {
		t.Fatal(err)
	}
	f, err := b.Prepare("ask", cordon.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Close)
	if _, _, err := f.Call(t.Context(), []byte(question)); err != nil {
		t.Fatal(err)
	}
	return f, home
}

func wantTurnedAway(ctx context.Context, t *testing.T, f *cordon.Function, input string, class error) {
	t.Helper()
	if result, receipt, err := f.Call(ctx, []byte(input)); !errors.Is(err, class) || result != nil || receipt != nil {
		t.Errorf("got %s, %v, %v; want only an error of class %q", result, receipt, err, class)
	}
}

func TestOnlyTheReviewedIdentityEndorses(t *testing.T) {
	b, _ := open(t)
	for identity, class := range map[string]error{"": cordon.ErrInvalid, "sha256:" + strings.Repeat("0", 64): cordon.ErrRefused} {
		if err := b.Endorse(identity); !errors.Is(err, class) {
			t.Errorf("Endorse(%q) = %v, want %v", identity, err, class)
		}
	}
	if _, err := b.Prepare("ask", cordon.Options{}); !errors.Is(err, cordon.ErrRefused) {
		t.Errorf("Prepare = %v, want a refusal", err)
	}
}

func TestEndorseKeepsTheTerms(t *testing.T) {
	b, home := open(t)
	_, err := b.EndorseWith(cordon.Review{Identity: reviewedIdentity, Terms: cordon.Terms{Screen: true, Pin: true, MaxTime: time.Hour}})
	if err = errors.Join(err, b.Endorse(reviewedIdentity)); err != nil {
		t.Fatal(err)
	}
	if all, err := trust.Open(home).List(); err != nil || len(all) != 1 || !all[0].Pinned || !all[0].Terms.Screen || all[0].Terms.MaxTime != time.Hour {
		t.Errorf("got %+v, %v", all, err)
	}
}

func TestACallNeedsNoLog(t *testing.T) {
	b, home := open(t)
	log := filepath.Join(home, "log")
	if err := errors.Join(b.Endorse(reviewedIdentity), os.RemoveAll(log), os.WriteFile(log, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	f, err := b.Prepare("ask", cordon.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, _, err := f.Call(t.Context(), []byte(question)); err != nil {
		t.Error(err)
	}
}

func TestRevokingStopsAPreparedFunction(t *testing.T) {
	f, home := prepare(t)
	if _, err := trust.Open(home).Revoke(reviewedIdentity, time.Now()); err != nil {
		t.Fatal(err)
	}
	wantTurnedAway(t.Context(), t, f, question, cordon.ErrRefused)
}

func TestConcurrentCalls(t *testing.T) {
	f, _ := prepare(t)
	var group sync.WaitGroup
	for caller := range 4 {
		group.Go(func() {
			for i := range 10 {
				result, _, err := f.Call(t.Context(), fmt.Appendf(nil, `{"question": "%d.%d"}`, caller, i))
				if want := fmt.Sprintf(`{"question":"%d.%d","answer":42}`, caller, i); string(result) != want || err != nil {
					t.Errorf("got %s, %v; want %s", result, err, want)
				}
			}
		})
	}
	group.Wait()
}

func TestContextThatWouldCutACallShort(t *testing.T) {
	f, _ := prepare(t)
	large := `{"question": "` + strings.Repeat(`\n`, 1<<20) + `"}`
	for _, input := range []string{question, large} {
		for _, left := range []time.Duration{time.Minute, -time.Second} {
			ctx, cancel := context.WithTimeout(t.Context(), left)
			wantTurnedAway(ctx, t, f, input, cordon.ErrRefused)
			cancel()
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, _, err := f.Call(ctx, []byte(input)); !errors.Is(err, context.Canceled) || !errors.Is(err, cordon.ErrFailed) {
			t.Errorf("a cancelled call returned %v", err)
		}
	}
}

func TestInputAndReceipt(t *testing.T) {
	f, _ := prepare(t)
	wantTurnedAway(t.Context(), t, f, `{"question": 1}`, cordon.ErrInvalid)
	wantTurnedAway(t.Context(), t, f, "", cordon.ErrInvalid)
	_, receipt, err := f.Call(t.Context(), []byte("\ufeff"+question))
	if err != nil {
		t.Fatal(err)
	}
	if data, err := json.Marshal(receipt); err != nil || !strings.Contains(string(data), `"identity":"`+reviewedIdentity) {
		t.Errorf("the receipt is %s, %v", data, err)
	}
}

func TestCallAfterClose(t *testing.T) {
	f, _ := prepare(t)
	f.Close()
	if _, _, err := f.Call(t.Context(), []byte(question)); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("got %v", err)
	}
}

func TestABurstOfColdCallsAllSucceed(t *testing.T) {
	f, _ := prepare(t)
	var calls sync.WaitGroup
	for range 200 {
		calls.Go(func() {
			if _, _, err := f.Call(t.Context(), []byte(question)); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}
