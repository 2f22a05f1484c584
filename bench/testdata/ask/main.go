// Command ask sends a value to a service, and returns the answer.
package main

import (
	"io"
	"net/url"

	"example.com/cordon/task"
)

func main() {
	task.Main(func(args struct{ Service, Value string }) (string, error) {
		response, err := task.HTTP.Get(args.Service + "/?q=" + url.QueryEscape(args.Value))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		return string(answer), err
	})
}
