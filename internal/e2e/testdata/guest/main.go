// Guest is the task of the end-to-end tests:
//
//	act: func(do: string, data: option<string>) -> string
//
// do is a list of actions, such as "get https://a.example; spin". The result is that of the last.
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"example.com/cordon/task"
)

var (
	stdout = os.Stdout
	hoard  [][]byte
)

func main() {
	task.Main(func(args struct {
		Do   string
		Data string `json:",omitempty"` // some signatures have none
	}) (result string, _ error) {
		for action := range strings.SplitSeq(args.Do, "; ") {
			verb, operand, _ := strings.Cut(action, " ")
			result = act(verb, operand, args.Data)
		}
		return result, nil
	})
}

func act(verb, operand, data string) string {
	switch verb {
	case "echo":
		return operand + data
	case "get":
		return get(operand, data)
	case "env":
		return os.Getenv(operand)
	case "log":
		fmt.Fprintln(os.Stderr, data)
	case "chatter":
		fmt.Fprint(os.Stderr, strings.Repeat("chatter\n", 5000))
	case "spin":
		for {
		}
	case "sleep":
		time.Sleep(time.Hour)
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 8<<20))
		}
	case "flood":
		for block := make([]byte, 64<<10); ; {
			stdout.Write(block)
		}
	case "mistype":
		stdout.WriteString("42")
		os.Exit(0)
	default:
		os.Exit(7)
	}
	return "done"
}

// get sends data in the query, and $KEY if there is one. It returns the response or the error.
func get(target, data string) string {
	if data != "" {
		target += "?data=" + url.QueryEscape(data)
	}
	request, err := http.NewRequest(http.MethodGet, target, nil)
	if err != nil {
		return err.Error()
	}
	if key := os.Getenv("KEY"); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := task.HTTP.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
