package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitSaysWhatItIsForAndCanBeEnded(t *testing.T) {
	c := OpenCache(t.TempDir())
	path := c.path("k", source)
	held, err := Lock(path, "")
	must(t, err)
	defer held.Close()
	for what, wait := range map[string]func(context.Context, Notice) error{
		"the log": func(ctx context.Context, notice Notice) error {
			Attend(ctx, notice)
			defer command.Store(nil)
			_, err := Lock(path, "the log")
			return err
		},
		"an entry of the cache (k)": func(ctx context.Context, notice Notice) error {
			c.Notice = notice
			_, err := c.Until(ctx).Get("k", source, func(io.Writer) error { return nil })
			return err
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(2*unattended, cancel)
			said := ""
			err := wait(ctx, func(format string, args ...any) { said += fmt.Sprintf(format, args...) })
			if !errors.Is(err, context.Canceled) || said != "waiting for another command to finish with "+what {
				t.Errorf("said %q, then %v", said, err)
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		if _, err := Lock(path, "the log"); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "the log") {
			t.Errorf("unattended: %v", err)
		}
	})
}

func TestAnInterruptedCommandStillWaitsAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "f")
		held, err := Lock(path, "")
		must(t, err)
		time.AfterFunc(moment/2, func() { held.Close() })
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		next, err := LockContext(ctx, t.Errorf, path, "it")
		must(t, err)
		must(t, next.Close())
	})
}

func TestARemovedLockStillAdmitsOneAtATime(t *testing.T) {
	dir := t.TempDir()
	var inside atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 200 {
				held, err := Lock(filepath.Join(dir, "f"), "it")
				if err != nil || inside.Add(1) != 1 {
					t.Errorf("two held the lock, or: %v", err)
					return
				}
				_, _ = os.ReadDir(dir) // long enough for another to try
				inside.Add(-1)
				if err := held.Remove(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if left, _ := os.ReadDir(dir); len(left) != 0 {
		t.Errorf("left %v", left)
	}
}
