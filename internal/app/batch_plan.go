package app

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
)

// plan gives each step its rate, and how many of its rows run at once.
func (b *batchRun) plan() error {
	rates, err := parseRates(b.Rates, b.function.Exposures)
	if err != nil {
		return err
	}
	memory := hostMemory()
	for _, s := range b.steps {
		var rate float64
		for _, service := range s.Services {
			if r := rates[service.URL]; r > 0 {
				rate = min(cmp.Or(rate, r), r)
			}
		}
		jobs := b.opts.Jobs
		if jobs == 0 && rate > 0 { // enough to keep up even if every row takes its whole limit
			jobs = int(min(math.Ceil(rate*s.Task.Limits.Timeout.Seconds()), 64))
		}
		if jobs, err = widthOf(s.Node, jobs, memory); err != nil {
			return err
		}
		if s.Each != nil { // each row has several sandboxes of its own
			jobs = max(1, min(jobs, int(min(memory/2/s.Task.Limits.Memory, 1<<20))/s.width))
		}
		b.engine.Steps = append(b.engine.Steps, engine.BatchStep{Jobs: jobs, Rate: rate})
	}
	return nil
}

func (b *batchRun) makesFiles() bool {
	return slices.ContainsFunc(b.function.Steps, func(n *contract.Node) bool { return files.In(n.Type) })
}

// parseRates returns the rows per second for each service URL. A service is
// named by its URL, its host, or the author's name for it.
func parseRates(given []string, services []flow.Exposure) (map[string]float64, error) {
	rates := map[string]float64{}
	for _, spec := range given {
		name, amount := spec[:max(strings.LastIndex(spec, "="), 0)], spec[strings.LastIndex(spec, "=")+1:]
		count, unit, _ := strings.Cut(amount, "/")
		n, err := strconv.ParseFloat(count, 64)
		n /= map[string]float64{"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}[unit]
		if err != nil || !(n >= 1e-4 && n <= 1e6) {
			return nil, fault.Invalid("--rate %s: write SERVICE=N/s, as in geo.example.com=10/s", spec)
		}
		var urls []string
		found := false
		for _, e := range services {
			if urls = append(urls, e.URL); strings.TrimSuffix(name, "/") == e.URL || strings.EqualFold(name, e.Parsed.Host()) || name == e.Name {
				rates[e.URL], found = n, true
			}
		}
		if !found {
			return nil, fault.Invalid("--rate %s: the function has no such service; it has %s", spec, cmp.Or(text.List(urls), "none"))
		}
	}
	return rates, nil
}

// estimate says how long the batch will take, as far as its rates and padding fix that.
func (b *batchRun) estimate() {
	var least, most time.Duration
	hint := ""
	for i, s := range b.engine.Steps {
		most += b.engine.Slot(i)
		if step := b.function.Order[i]; b.timing.Pads(step) {
			if least += b.engine.Slot(i); s.Rate == 0 && len(step.Services) > 0 && b.engine.Slot(i) > time.Minute {
				hint = fmt.Sprintf("; with --rate %s=N/s, step %q would take rows/N", step.Services[0].Parsed.Host(), step.Name)
			}
		} else if s.Rate > 0 {
			least += time.Duration(float64(b.rows-b.bad) / s.Rate * float64(time.Second))
		}
	}
	rows := text.Count(b.rows, "row")
	if b.bad > 0 {
		rows += fmt.Sprintf(" (%d bad)", b.bad)
	}
	b.log.notice("%s; estimate: from %v, up to %v if every row takes its whole time limit%s", rows, least.Round(time.Second), most.Round(time.Second), hint)
}

func (a *App) batchesDir() string { return filepath.Join(a.home, "batches") }

// stateDir keeps what the steps have finished, until the output is written.
func (b *batchRun) stateDir() string { return filepath.Join(b.app.batchesDir(), b.key.Hex()) }

func (b *batchRun) filesDir() string { return filepath.Join(b.stateDir(), "files") }

// openState opens the steps' results, which the caller has locked.
func (b *batchRun) openState() (err error) {
	dir := b.stateDir()
	_, err = os.Stat(dir)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && b.Resume:
		return fault.Invalid("there is nothing to resume: no interrupted batch has this function, these rows and these routes")
	case !absent && !b.Resume:
		b.log.notice("starting over, though this batch was interrupted before; --resume would have continued it")
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(b.filesDir(), 0o700); err != nil {
		return err
	}
	saved := func(name any) (engine.Table, error) {
		t, err := b.table(dir, name)
		return savedTable{t, &b.saver}, err
	}
	for i := range b.engine.Steps {
		if b.engine.Steps[i].Results, err = saved(i); err != nil {
			return err
		}
	}
	out, err := filepath.Abs(b.opts.Out)
	if err != nil {
		return err
	}
	if b.delivered, err = b.table(dir, "delivered-"+digest.Of([]byte(out)).Hex()); err != nil {
		return err
	}
	b.engine.Finished, err = saved("finished")
	return err
}
