package hyperv

import (
	"bufio"
	"context"
	_ "embed" // the script
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"

	"example.com/cordon/internal/text"
)

//go:embed keeper.ps1
var script string

// patience bounds each wait for Hyper-V itself, however long the caller would wait.
const patience = 2 * time.Minute

func patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, fmt.Errorf("Hyper-V did not finish within %v", patience))
}

// maxReply is the most bytes in a line from the keeper.
const maxReply = 1 << 20

// A keeper is PowerShell, running keeper.ps1 for one machine. It is also that
// machine's watchdog: it removes it when this process's end of the pipe closes.
type keeper struct {
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Scanner
	turn     chan struct{} // full from a request until its reply
}

// arguments pass the script on the command line, so that there is no file to
// change, and no execution policy to meet.
func arguments() ([]string, error) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(script))
	return []string{"-NoLogo", "-NoProfile", "-NonInteractive", "-InputFormat", "None",
		"-EncodedCommand", base64.StdEncoding.EncodeToString(wide)}, err
}

func startKeeper(host *Host) (*keeper, error) {
	args, err := arguments()
	if err != nil {
		return nil, err
	}
	k := &keeper{turn: make(chan struct{}, 1)}
	if k.process, err = host.PowerShell(args...); err != nil {
		return nil, err
	}
	if k.requests, err = k.process.StdinPipe(); err != nil {
		return nil, err
	}
	replies, err := k.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	k.replies = bufio.NewScanner(replies)
	k.replies.Buffer(nil, maxReply)
	if err := k.process.Start(); err != nil {
		return nil, fmt.Errorf("VMs need PowerShell: %w", err)
	}
	return k, nil
}

// ask has the keeper do one of its verbs, and decodes the result unless that is nil.
func (k *keeper) ask(ctx context.Context, verb string, data, result any) error {
	request, err := json.Marshal(struct{ Verb, Data any }{verb, data})
	if err != nil {
		return err
	}
	answer, err := k.exchange(ctx, func() error {
		_, err := io.WriteString(k.requests, base64.StdEncoding.EncodeToString(request)+"\n")
		return err
	})
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(answer, result)
}

// close ends the keeper. Only if it returns nil is its machine known to be gone.
func (k *keeper) close() error {
	_, err := k.exchange(context.Background(), k.requests.Close)
	_ = k.process.Process.Kill() // it has given its last reply, or it is stuck
	_ = k.process.Wait()
	return err
}

// exchange sends a request and waits for its reply. A cmdlet cannot be called
// back, so if ctx ends, the next exchange still waits for this one.
func (k *keeper) exchange(ctx context.Context, send func() error) (json.RawMessage, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := patiently(ctx)
	defer cancel()
	select {
	case k.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	var result json.RawMessage
	done := make(chan error, 1)
	go func() {
		defer func() { <-k.turn }()
		if send() != nil || !k.replies.Scan() {
			done <- errSilent
			return
		}
		var err error
		result, err = parseReply(k.replies.Text())
		if errors.Is(err, errGarbled) {
			// Replies no longer match requests, so none may be believed.
			k.replies = bufio.NewScanner(strings.NewReader(""))
		}
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

var (
	errSilent  = errors.New("PowerShell gave no answer: it was killed, or a policy such as Constrained Language Mode stopped it")
	errGarbled = errors.New("PowerShell wrote something other than a reply")
)

func parseReply(line string) (json.RawMessage, error) {
	var reply struct {
		OK     bool
		Result json.RawMessage
		Error  string
	}
	data, err := base64.StdEncoding.DecodeString(line)
	if err != nil || json.Unmarshal(data, &reply) != nil {
		return nil, fmt.Errorf("%w: %.200q", errGarbled, line)
	}
	if !reply.OK {
		return nil, errors.New(text.Escape(strings.Join(strings.Fields(reply.Error), " ")))
	}
	return reply.Result, nil
}
