// Command guest does what its first argument says, to the second.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"example.com/cordon/task"
)

var calls int

func main() { task.Main(run) }

func run(args struct{ Do, To string }) (string, error) {
	calls++
	switch args.Do {
	case "echo":
		fmt.Println("a stray print")
		return fmt.Sprint(calls, args.To), nil
	case "nap":
		began := time.Now()
		time.Sleep(20 * time.Millisecond)
		return fmt.Sprint(time.Since(began) >= 20*time.Millisecond), nil
	case "look":
		_, file := os.ReadFile(args.To)
		_, dir := os.ReadDir("/")
		_, socket := net.FileConn(os.NewFile(3, ""))
		return fmt.Sprint(file != nil, dir != nil, socket != nil, os.Environ()), nil
	case "allocate":
		return string(make([]byte, 1<<30)), nil
	case "get":
		return body(task.HTTP.Get(args.To))
	case "post":
		return body(task.HTTP.Post(args.To, "text/plain", io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20)))))
	case "together":
		var wg sync.WaitGroup
		got := make([]string, 3)
		for i := range got {
			wg.Go(func() { got[i], _ = body(task.HTTP.Get(args.To)) })
		}
		wg.Wait()
		return strings.Join(got, ","), nil
	case "line":
		resp, err := task.HTTP.Get(args.To)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		return bufio.NewReader(resp.Body).ReadString('\n')
	case "impatient":
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, "GET", args.To, nil)
		_, err := task.HTTP.Do(req)
		return fmt.Sprint(errors.Is(err, context.DeadlineExceeded)), nil
	case "hoard":
		for n := 0; ; n++ {
			if _, err := task.HTTP.Get(args.To); err != nil {
				return fmt.Sprint(n), nil
			}
		}
	}
	return "", errors.New("unknown action")
}

func body(resp *http.Response, err error) (string, error) {
	if errors.Is(err, task.ErrDenied) {
		return "denied", nil
	} else if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return "broken", nil
	}
	return fmt.Sprintf("%d %s %d", resp.StatusCode, resp.Header.Get("X-Note"), len(data)), nil
}
